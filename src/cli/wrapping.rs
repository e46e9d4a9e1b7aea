//! Fits text to a terminal, which would otherwise break a line inside a word or a hash.

use std::io::IsTerminal;

use textwrap::{Options, WordSplitter};

/// `text` for `stream`. A file or a pipe gets whole lines.
pub fn fitted(text: &str, stream: &impl IsTerminal) -> String {
    if stream.is_terminal() { wrapped(text, textwrap::termwidth()) } else { text.to_owned() }
}

/// As many of the words of `line` as fit in `width` columns.
pub fn first_words(line: &str, width: usize) -> String {
    textwrap::wrap(line, Options::new(width).word_splitter(WordSplitter::NoHyphenation)).swap_remove(0).into_owned()
}

fn wrapped(text: &str, width: usize) -> String {
    let wrap = |line: &str| {
        let words = line.trim_start();
        // A line break would make two commands of one that is there to be copied.
        if words.starts_with("llamatrack ") {
            return line.to_owned();
        }
        let indent = &line[..line.len() - words.len()];
        let hanging = format!("{indent}  ");
        let options = Options::new(width).word_splitter(WordSplitter::NoHyphenation).break_words(false);
        textwrap::fill(words, options.initial_indent(indent).subsequent_indent(&hanging))
    };
    Vec::from_iter(text.split('\n').map(wrap)).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_breaks_only_between_words_and_never_in_a_command() {
        let text = "found:\n  see --min-effect at 1442677f9 in https://example.org/a-long/address\n\n  llamatrack bisect b4300 b4365";
        let expected = "found:\n  see\n    --min-effect\n    at 1442677f9\n    in\n    https://example.org/a-long/address\n\n  llamatrack bisect b4300 b4365";
        assert_eq!(wrapped(text, 16), expected);
        assert_eq!([first_words("building 1442677f9", 12), first_words("", 12)], ["building", ""]);
    }
}
