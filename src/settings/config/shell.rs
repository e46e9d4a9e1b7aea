//! Finds how a shell will read the place in a command at which a matrix's value is put.

/// Programs whose `-c` is followed by shell code.
const SHELLS: &[&str] = &["sh", "bash", "dash", "ash", "ksh", "zsh", "su", "runuser", "flock", "script"];
/// The options of `ssh` that take a value.
const SSH_OPTIONS: &[&str] = &["-i", "-p", "-l", "-o", "-F", "-J", "-L", "-R", "-D", "-S", "-E", "-c"];

/// How the shell reads text at some place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Quoting {
    Bare,
    Single,
    Double,
    Comment,
    /// In a here-document whose variables are expanded.
    Document,
    /// In a here-document that is taken as it is, up to the line `end`.
    LiteralDocument {
        end: String,
    },
    Arithmetic,
    AfterBackslash,
}

/// The place at the end of some shell code.
pub struct Place {
    pub quoting: Quoting,
    /// Where the text there is handed to another shell as code, the start of that code.
    inner_code: Option<String>,
}

impl Place {
    pub fn after(code: &str) -> Self {
        let mut reader = Reader { levels: vec![Level::default()], is_escaped: false };
        let mut rest = code;
        while !rest.is_empty() {
            rest = &rest[reader.step(rest)..];
        }
        let level = reader.levels.pop().unwrap_or_default();
        let quoting = if reader.is_escaped { Quoting::AfterBackslash } else { level.quoting() };
        Self { inner_code: level.inner_code(), quoting }
    }

    /// Whether `value` stays one word of text for every further shell that reads this place as code.
    pub fn is_safe_inside(&self, value: &str) -> bool {
        let Some(code) = &self.inner_code else { return true };
        let inner = Self::after(code);
        inner.takes_as_it_is(value) && inner.is_safe_inside(value)
    }

    /// Whether `value` is one word of text when it is written here with no further quotes.
    pub fn takes_as_it_is(&self, value: &str) -> bool {
        match &self.quoting {
            Quoting::Bare | Quoting::Arithmetic | Quoting::AfterBackslash => is_plain(value),
            Quoting::Single => !value.contains('\''),
            Quoting::Double => !value.contains(['"', '$', '`', '\\']),
            Quoting::Comment => !value.contains('\n'),
            Quoting::Document => !value.contains(['$', '`', '\\', '\n']),
            Quoting::LiteralDocument { end } => value.split('\n').all(|line| line.trim_start_matches('\t') != end),
        }
    }
}

/// Whether a shell reads `value` as one word of text wherever it stands.
pub fn is_plain(value: &str) -> bool {
    !value.is_empty() && value.chars().all(|c| c.is_alphanumeric() || "_-+.,:/=@%".contains(c))
}

/// A here-document, from its `<<` to its last line.
struct Document {
    end: String,
    is_literal: bool,
    /// Whether a shell takes it as its script.
    is_code: bool,
    text: String,
}

/// The whole command, or one that is substituted into it.
#[derive(Default)]
struct Level {
    /// What ends it: `)`, `))` or a backquote.
    closer: &'static str,
    quote: Option<char>,
    is_in_comment: bool,
    open_parentheses: usize,
    open_cases: usize,
    /// The words of the present simple command, and the one that is being read, without their quotes.
    words: Vec<String>,
    word: Option<String>,
    /// The first is being read once the line that announced it has ended.
    documents: Vec<Document>,
    is_in_document: bool,
}

fn is_one_of(word: &str, programs: &[&str]) -> bool {
    programs.contains(&word.rsplit('/').next().unwrap_or(word))
}

impl Level {
    fn document(&self) -> Option<&Document> {
        if self.is_in_document { self.documents.first() } else { None }
    }

    fn quoting(&self) -> Quoting {
        match (self.document(), self.quote) {
            (Some(document), _) if document.is_literal => Quoting::LiteralDocument { end: document.end.clone() },
            (Some(_), _) => Quoting::Document,
            _ if self.is_in_comment => Quoting::Comment,
            _ if self.closer == "))" => Quoting::Arithmetic,
            (None, Some('\'')) => Quoting::Single,
            (None, Some(_)) => Quoting::Double,
            (None, None) => Quoting::Bare,
        }
    }

    fn inner_code(&self) -> Option<String> {
        if let Some(document) = self.document() {
            return document.is_code.then(|| document.text.clone());
        }
        let word = self.word.clone().unwrap_or_default();
        let is_code_option =
            |option: &String| option.starts_with('-') && !option.starts_with("--") && option.ends_with('c');
        if self.words.last().is_some_and(is_code_option) && self.words.iter().any(|word| is_one_of(word, SHELLS)) {
            return Some(word);
        }
        // These join their arguments into a line of code.
        let start = self.words.iter().position(|word| is_one_of(word, &["eval", "ssh"]))?;
        let mut arguments = &self.words[start + 1..];
        if self.words[start] != "eval" {
            while arguments.first()?.starts_with('-') {
                arguments = arguments.get(if SSH_OPTIONS.contains(&arguments[0].as_str()) { 2 } else { 1 }..)?;
            }
            arguments = &arguments[1..];
        }
        Some(format!("{} {word}", arguments.join(" ")))
    }

    fn push(&mut self, character: char) {
        if !self.is_in_document {
            self.word.get_or_insert_default().push(character);
            return;
        }
        let document = &mut self.documents[0];
        let last_line = document.text.rsplit('\n').next().unwrap_or_default();
        if character == '\n' && last_line.trim_start_matches('\t') == document.end {
            self.documents.remove(0);
            self.is_in_document = !self.documents.is_empty();
        } else {
            document.text.push(character);
        }
    }

    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        if self.words.is_empty() && word == "case" {
            self.open_cases += 1;
        } else if self.words.is_empty() && word == "esac" {
            self.open_cases = self.open_cases.saturating_sub(1);
        }
        self.words.push(word);
    }

    fn end_command(&mut self) {
        self.end_word();
        self.words.clear();
    }

    /// Notes the here-document that `rest` announces, and returns the length of that announcement.
    fn announce_document(&mut self, rest: &str) -> usize {
        self.end_word();
        let name = rest["<<".len()..].trim_start_matches(['-', ' ']);
        let length = name.find(|c: char| c.is_whitespace() || ";&|)<>".contains(c)).unwrap_or(name.len());
        let end = name[..length].replace(['\'', '"', '\\'], "");
        let ends_with_shell =
            self.words.iter().rfind(|word| !word.starts_with('-')).is_some_and(|word| is_one_of(word, SHELLS));
        let is_code = ends_with_shell || self.words.iter().any(|word| is_one_of(word, &["ssh", "sbatch"]));
        self.documents.push(Document { is_literal: end.len() < length, end, is_code, text: String::new() });
        rest.len() - name.len() + length
    }
}

/// Follows quotes, substitutions and here-documents through shell code, a character at a time.
struct Reader {
    /// Never empty. The innermost is last.
    levels: Vec<Level>,
    /// Whether the code ends in a backslash that quotes what comes next.
    is_escaped: bool,
}

impl Reader {
    /// Reads the start of `rest`, and returns how many bytes that was.
    fn step(&mut self, rest: &str) -> usize {
        let mut characters = rest.chars();
        let (Some(character), Some(level)) = (characters.next(), self.levels.last_mut()) else { return rest.len() };
        let quoting = level.quoting();
        match (&quoting, character) {
            (Quoting::Comment, '\n') => {
                level.is_in_comment = false;
                return 0;
            }
            (Quoting::Comment, _) => {}
            (Quoting::Single, '\'') | (Quoting::Double, '"') => level.quote = None,
            (Quoting::Single | Quoting::LiteralDocument { .. }, _) => level.push(character),
            (_, '\\') => {
                let Some(next) = characters.next() else {
                    self.is_escaped = true;
                    return 1;
                };
                if quoting != Quoting::Bare && !"$`\"\\\n".contains(next) {
                    level.push('\\');
                }
                if next != '\n' {
                    level.push(next);
                }
                return 1 + next.len_utf8();
            }
            (_, '`') if level.closer == "`" => _ = self.levels.pop(),
            (_, '`') => return self.open("`", 1),
            (_, '$') if rest.starts_with("$((") => return self.open("))", 3),
            (_, '$') if rest.starts_with("$(") => return self.open(")", 2),
            (Quoting::Double | Quoting::Document, _) => level.push(character),
            _ => return self.step_unquoted(character, rest),
        }
        character.len_utf8()
    }

    fn open(&mut self, closer: &'static str, length: usize) -> usize {
        if let Some(level) = self.levels.last_mut() {
            // This stands for what the substitution will print.
            level.push('_');
        }
        self.levels.push(Level { closer, ..Level::default() });
        length
    }

    fn step_unquoted(&mut self, character: char, rest: &str) -> usize {
        let Some(level) = self.levels.last_mut() else { return rest.len() };
        match character {
            '\'' | '"' => {
                level.quote = Some(character);
                level.word.get_or_insert_default();
            }
            '#' if level.word.is_none() => level.is_in_comment = true,
            '<' if rest.starts_with("<<<") => return 3,
            '<' if rest.starts_with("<<") && level.closer != "))" => return level.announce_document(rest),
            '(' => {
                level.end_command();
                level.open_parentheses += 1;
            }
            ')' => {
                level.end_command();
                let closer = level.closer;
                if level.open_parentheses > 0 {
                    level.open_parentheses -= 1;
                } else if level.open_cases == 0 && closer.starts_with(')') && rest.starts_with(closer) {
                    self.levels.pop();
                    return closer.len();
                }
            }
            '\n' => {
                level.end_command();
                level.is_in_document = !level.documents.is_empty();
            }
            ';' | '&' | '|' => level.end_command(),
            ' ' | '\t' => level.end_word(),
            _ => level.push(character),
        }
        character.len_utf8()
    }
}
