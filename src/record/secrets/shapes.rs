//! Finds the secrets that have no name before them, by their own shape or by the place where they stand.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::names::is_random;

/// The one group of each is the secret.
const SHAPES: &[&str] = &[
    // Keys that say who issued them.
    r"\b((?:hf|gsk|gh[pousr])_[[:alnum:]]{20,}|github_pat_\w{20,}|A[KS]IA[A-Z0-9]{16}\b)",
    r"\b((?:glpat-|nvapi-|xox[abprs]-|AIza)[\w-]{20,})",
    // A branch's name may start so too, but has only short words.
    r"\b(sk-[\w-]*[[:alnum:]]{16}[\w-]*)",
    // A JSON web token.
    r"\b(eyJ[\w-]+\.eyJ[\w-]+\.[\w-]+)",
    // The signature of a link.
    r"[?&](?:[\w-]+-)?(?i:sig|signature)=([\w%+/=~.-]+)",
    // A login whose password has a character that would end a host's name. A port is no password.
    r"://([\w.%-]+:[0-9]*[!#$%&*+,.:;=?A-Z^_a-z~-][!#-&*-?A-Z^_a-z~]*)@",
    r"\bsshpass +-p *[\x22'\\]*([!#-&*-:=?-Z^-z~]+)",
];
/// Prose has these too, so the group counts only if it looks made up.
const PLACES: &[&str] = &[
    r"(?i:bearer) +[\x22']?([\w.~+/=-]+)",
    r"\blogin(?: +-u +[!-~]+)? +-p +[\x22']?([\w.~+/=-]+)",
    r"\blogin[ (][\x22']?(\w+)(?:$|[\s\x22');])",
    r"secret_access_key +[\x22']?([\w+/=]+)",
];

pub fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    static ANY: LazyLock<Regex> = LazyLock::new(|| {
        let any = [SHAPES, PLACES].concat().join("|");
        Regex::new(&format!("(?-u){any}")).expect("a valid pattern")
    });
    ANY.captures_iter(text).filter_map(|found| {
        let (index, secret) = found.iter().skip(1).enumerate().find_map(|(index, group)| Some((index, group?)))?;
        (index < SHAPES.len() || is_random(secret.as_str())).then(|| secret.range())
    })
}
