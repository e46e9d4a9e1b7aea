//! Keeps the home folder and secrets out of what is made to be shared.

use std::sync::LazyLock;

use regex::{Captures, Regex};

const SECRET: &str = "[secret]";
/// Shorter values, such as `1` or `true`, are switches, and would match all over.
const SHORTEST_SECRET: usize = 6;

/// Whether a variable with this name and value is likely to hold a secret.
fn is_secret(name: &str, value: &str) -> bool {
    const HARMLESS_WORDS: [&str; 4] = ["tokeniz", "author", "keyboard", "keymap"];
    const PLACES: [&str; 4] = ["_path", "_file", "_dir", "_sock"];
    let mut name = name.to_lowercase();
    if !name.contains("authoriz") {
        for word in HARMLESS_WORDS {
            name = name.replace(word, "");
        }
    }
    if PLACES.iter().any(|place| name.ends_with(place)) {
        return false;
    }
    // A model's tokens are counted and timed, and no key is a short number.
    let is_figure = value.len() <= 10 && value.parse::<f64>().is_ok();
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    has(&["secret", "passw", "credential"]) || (has(&["key", "token", "auth"]) && !is_figure)
}

/// What must not be shown.
struct Private {
    /// Longest first, since one may hold another.
    secrets: Vec<String>,
    home: Option<String>,
}

static PRIVATE: LazyLock<Private> = LazyLock::new(|| {
    let mut secrets = Vec::new();
    for (name, value) in std::env::vars_os() {
        let value = value.to_string_lossy();
        if value.len() >= SHORTEST_SECRET && is_secret(&name.to_string_lossy(), &value) {
            secrets.push(value.into_owned());
        }
    }
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    let home = dirs::home_dir().filter(|home| home.parent().is_some());
    Private { secrets, home: home.map(|home| home.to_string_lossy().trim_end_matches('/').to_owned()) }
});

pub fn scrub(text: &str) -> String {
    PRIVATE.scrub(text)
}

impl Private {
    fn scrub(&self, text: &str) -> String {
        let mut text = without_written_secrets(text);
        for secret in &self.secrets {
            text = text.replace(secret, SECRET);
        }
        match &self.home {
            Some(home) => without_home(&text, home),
            None => text,
        }
    }
}

/// Hides a password in a URL, and the value of a flag or variable that is named as a secret.
fn without_written_secrets(text: &str) -> String {
    static WRITTEN: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"--(?:api[-_]key|hf[-_]token|password)[= ]|\b(?<variable>[A-Z_]*(?:_KEY|_TOKEN|SECRET|PASSWORD))=";
        Regex::new(&format!(r#"://(?<user>[^/\s@]+)@|(?<name>{name})(?<value>[^\s'"]+)"#)).expect("a valid pattern")
    });
    let hide = |found: &Captures<'_>| {
        if let Some(user) = found.name("user") {
            return if user.as_str() == "git" { found[0].to_owned() } else { format!("://{SECRET}@") };
        }
        // A variable's name or a pattern's group is no secret, and a command needs it.
        let is_reference = found["value"].starts_with(['$', '(']);
        let is_harmless = found.name("variable").is_some_and(|name| !is_secret(name.as_str(), &found["value"]));
        if is_reference || is_harmless { found[0].to_owned() } else { format!("{}{SECRET}", &found["name"]) }
    };
    WRITTEN.replace_all(text, hide).into_owned()
}

/// Writes `~` for the home folder. A short one, such as `/root`, is also a part of other paths, which stay.
fn without_home(text: &str, home: &str) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let is_short = home.matches(['/', '\\']).count() < 2;
    let (mut shown, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(home) {
        let end = start + home.len();
        let word = text[..start].rsplit(|c: char| !is_in_name(c) && c != '.').next().unwrap_or_default();
        let continues_a_path = is_short && !word.is_empty() && !word.starts_with('-');
        if !continues_a_path && !text[end..].starts_with(is_in_name) {
            shown += &text[copied..start];
            shown.push('~');
            copied = end;
        }
    }
    shown + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_about_a_models_tokens_is_no_secret() {
        for (name, value) in [("TOKENIZER", "llama3"), ("MAX_TOKENS", "131072"), ("SSH_AUTH_SOCK", "/run/agent")] {
            assert!(!is_secret(name, value), "{name}");
        }
        for (name, value) in [("HF_TOKEN", "hf_abcdef"), ("PGPASSWORD", "123456"), ("AUTHORIZATION", "Basic eDp5")] {
            assert!(is_secret(name, value), "{name}");
        }
    }

    #[test]
    fn hiding_leaves_the_rest_of_a_command_as_it_was() {
        let private = Private { secrets: vec!["s3cr3t".into()], home: Some("/root".into()) };
        let harmless = r"cat src/rootfs ./root /rootfs ssh://git@host --api-key $KEY MS_PER_TOKEN=(\S+) EOS_TOKEN=2";
        assert_eq!(private.scrub(harmless), harmless);
        assert_eq!(
            private.scrub("/root/m -I/root s3cr3t https://me:pw@host HF_TOKEN=hf_x --api-key 1234"),
            "~/m -I~ [secret] https://[secret]@host HF_TOKEN=[secret] --api-key [secret]"
        );
    }
}
