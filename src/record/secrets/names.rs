//! Tells from a name, and from the look of a value, whether it is a secret.

/// A name that has one of these anywhere means a secret, as `PGPASSWORD` does.
const PLAIN_PARTS: &[&str] = &["secret", "passw", "passphrase", "credential", "authorization", "apikey"];
/// These mean one only as the end of a word, since a model's tokens and a cache's keys are no secrets.
const WORD_ENDS: &[&str] = &["key", "token", "auth", "cookie", "pass", "webhook"];
/// And these only as a whole word.
const WORDS: &[&str] = &["keys", "pwd", "pat", "hft"];
/// Beside one of these, `key` or `token` is about access.
const OF_ACCESS: &[&str] = &["api", "access", "auth", "hf", "hft", "private", "bearer", "admin", "cookie", "sshpass"];
const HARMLESS_WORDS: &[&str] = &[
    "no",
    "per",
    "first",
    "eos",
    "bos",
    "eot",
    "pad",
    "stop",
    "public",
    "monkey",
    "askpass",
    "bypass",
    "compass",
    "multipass",
];
/// The key of one of these is an index, but its token is a secret like any other.
const INDEXED: &[&str] = &["cache", "sort"];
/// A name that ends so says where a secret is kept, or what is counted.
const HARMLESS_ENDS: &[&str] =
    &["path", "file", "dir", "sock", "url", "name", "type", "helper", "stdin", "ms", "count"];

/// Shorter values are switches or counts, and would match all over.
const SHORTEST: usize = 6;
/// No word of ours is as long, and no figure.
const LONG: usize = 16;

/// Where a value can be hidden without harm to other text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rarity {
    /// It is short or a figure, so only behind its name.
    Common,
    /// It could be a word or a hash, so only where it stands whole among other words.
    Wordlike,
    /// It is a long row of digits, hexadecimal or not, so anywhere but in a commit's hash or a figure.
    Digits,
    /// Anywhere.
    Unique,
}

impl Rarity {
    pub fn of(value: &str) -> Self {
        let is_short = value.len() < LONG;
        if value.len() < SHORTEST || (is_short && is_figure(value)) {
            return Self::Common;
        }
        let is_word = is_short && value.chars().all(|c| c.is_ascii_lowercase() || "-_.".contains(c));
        let is_hash = value.chars().all(|c| c.is_ascii_hexdigit());
        if is_hash && !is_short {
            return Self::Digits;
        }
        if is_word || is_hash { Self::Wordlike } else { Self::Unique }
    }
}

fn is_figure(value: &str) -> bool {
    value.parse::<f64>().is_ok()
}

/// Whether it looks as if a machine had made it up.
pub fn is_random(value: &str) -> bool {
    let has = |kind: fn(&char) -> bool| value.chars().any(|c| kind(&c));
    let is_mixed = has(char::is_ascii_digit) || (has(char::is_ascii_uppercase) && has(char::is_ascii_lowercase));
    value.len() >= 8 && is_mixed && !is_figure(value)
}

/// Whether a variable, a flag, a header or a field with this name and value holds a secret.
pub fn is_secret(name: &str, value: &str) -> bool {
    let lowercase = name.to_ascii_lowercase();
    let words: Vec<&str> = lowercase.split(['_', '-', '.']).filter(|word| !word.is_empty()).collect();
    let Some(last) = words.last() else { return false };
    // Whoever has a webhook's address may post to it.
    if lowercase.contains("webhook") && value.contains("://") {
        return true;
    }
    if value.is_empty() || HARMLESS_ENDS.contains(last) || is_path(value) {
        return false;
    }
    if PLAIN_PARTS.iter().any(|part| lowercase.contains(part)) {
        return true;
    }
    let is_telling = |word: &&str| WORDS.contains(word) || WORD_ENDS.iter().any(|end| word.ends_with(end));
    if !words.iter().any(is_telling) || words.iter().any(|word| HARMLESS_WORDS.contains(word)) {
        return false;
    }
    if is_telling(last) && words.iter().any(|word| OF_ACCESS.contains(word)) {
        return true;
    }
    let is_index = last.contains("key") && words.iter().any(|word| INDEXED.contains(word));
    let is_working_folder = lowercase == "pwd" && value.contains(['/', '\\']);
    if is_index || is_working_folder {
        return false;
    }
    // A metric such as `decode_token` has a name like a secret's, so its value must look like one too.
    let is_variable = name == name.to_ascii_uppercase();
    let is_flag = name.starts_with('-') && is_telling(last);
    if is_variable || is_flag { Rarity::of(value) > Rarity::Common } else { is_telling(last) && is_random(value) }
}

/// A key in Base64 may start with a slash too, but hardly with a folder's name.
fn is_path(value: &str) -> bool {
    let Some((first, rest)) = value.split_once(['/', '\\']) else { return false };
    let folder = rest.split('/').next().unwrap_or_default();
    let is_folder = folder == "Users" || (folder.len() > 2 && folder.chars().all(|c| c.is_ascii_lowercase()));
    ["~", ".", ".."].contains(&first) || (first.len() == 2 && first.ends_with(':')) || (first.is_empty() && is_folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_about_a_models_tokens_or_a_place_is_no_secret() {
        let harmless = [
            ("TOKENIZER", "llama3"),
            ("MAX_TOKENS", "131072"),
            ("EOS_TOKEN", "<|im_end|>"),
            ("SSH_AUTH_SOCK", "/run/agent"),
            ("SSH_KEY", "/home/me/.ssh/id"),
            ("XAUTHORITY", "xauth_AbC123"),
            ("GIT_AUTHOR_NAME", "Some One"),
            ("--api-key-file", "keys1.txt"),
            ("decode_token", "elapsed"),
            ("token_ms", "Elapsed2"),
            ("CACHE_KEY", "linux-x64-v2"),
            ("SSH_ASKPASS", "ksshaskpass"),
            ("PWD", "/w/Build2"),
            ("WEBHOOK_TIMEOUT", "30"),
            ("webhook_ms", "Delivered"),
        ];
        for (name, value) in harmless {
            assert!(!is_secret(name, value), "{name}");
        }
        let secret = [
            ("HF_TOKEN", "hf_abcdef"),
            ("PGPASSWORD", "123456"),
            ("AUTHORIZATION", "Basic eDp5"),
            ("GITHUB_TOKEN_2", "swordfish"),
            ("S3_KEY", "/x9Q/ab+c=="),
            ("--api-key", "1234"),
            ("-hft", "x"),
            ("apiKey", "x"),
            ("SSHPASS", "1234"),
            ("DISCORD_WEBHOOK", "123/AbCdEf"),
            ("MYSQL_PWD", "swordfish"),
            ("BUILD_CACHE_TOKEN", "swordfish"),
            ("CACHE_API_KEY", "swordfish"),
        ];
        for (name, value) in secret {
            assert!(is_secret(name, value), "{name}");
        }
    }
}
