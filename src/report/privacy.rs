//! Keeps the home folder and secrets out of what is made to be shared.

use std::sync::LazyLock;

use regex::Regex;

const SECRET_NAMES: &str = "key|token|secret|passw|credential|auth";
/// Shorter values, such as `1` or `true`, are switches, and would match all over.
const SHORTEST_SECRET: usize = 6;

/// Text to find, longest first, and what stands in for it.
static PRIVATE: LazyLock<Vec<(String, &str)>> = LazyLock::new(|| {
    let is_secret = |name: &str| {
        SECRET_NAMES.split('|').any(|part| name.to_lowercase().contains(part))
            && !name.to_lowercase().contains("author")
    };
    let secrets = std::env::vars_os()
        .filter(|(name, value)| is_secret(&name.to_string_lossy()) && value.len() >= SHORTEST_SECRET);
    let home = dirs::home_dir()
        .filter(|home| home.parent().is_some())
        .map(|home| (home.to_string_lossy().trim_end_matches('/').to_owned(), "~"));
    let mut private: Vec<_> =
        secrets.map(|(_, value)| (value.to_string_lossy().into_owned(), "[secret]")).chain(home).collect();
    private.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
    private
});

/// A password in a URL, and the value of a flag or variable that is named as a secret.
static SECRET_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(://)[^/\s@]+(@)|(--(?:api[-_]key|hf[-_]token|password)[= ]|\b[A-Z_]*(?:_KEY|_TOKEN|SECRET|PASSWORD)=)[^\s'"]+"#).expect("a valid pattern")
});

pub fn scrub(text: &str) -> String {
    let text = SECRET_VALUE.replace_all(text, "$1$3[secret]$2").into_owned();
    PRIVATE.iter().fold(
        text,
        |text, (private, stand_in)| if text.contains(private) { text.replace(private, stand_in) } else { text },
    )
}
