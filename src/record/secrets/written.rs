//! Finds the places in a text where a secret is written behind its name, as in a command, a header or a URL.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::names::{is_random, is_secret};
use super::shapes;

const QUOTES: [char; 2] = ['"', '\''];
const SCHEMES: [&str; 3] = ["bearer ", "basic ", "token "];

/// Where a text says that it holds a secret.
pub struct Written {
    pub value: Range<usize>,
    /// It can be nothing else, as a URL's login or a key of a known shape.
    pub is_certain: bool,
}

pub fn find(text: &str) -> Vec<Written> {
    static NAME_OR_LOGIN: LazyLock<Regex> = LazyLock::new(|| {
        let login = r"://([!$-&(-.0-9:;=A-Z_a-z~@]+)@|(?:^| )(?:-u|--user)[ =][\x22']?[\w.@-]+:([!#-&(-~]+)";
        let name = r"[\w.-]*(?i:key|token|secret|pass|pwd|credential|auth|cookie|webhook|hft|_pat)[\w.-]*";
        Regex::new(&format!("(?-u){login}|{name}")).expect("a valid pattern")
    });
    let mut places = Vec::new();
    for found in NAME_OR_LOGIN.captures_iter(text) {
        let written = match found.get(1).or(found.get(2)) {
            // `docker run -u 1000:1000` names a user and a group.
            Some(login) if login.as_str() == "git" || login.as_str().parse::<u32>().is_ok() => None,
            Some(login) if is_reference(login.as_str()) => None,
            Some(login) => Some(Written { value: login.range(), is_certain: found.get(1).is_some() }),
            None => value_behind(text, found.get_match().range()).map(|value| Written { value, is_certain: false }),
        };
        places.extend(written);
    }
    let shaped = shapes::find(text).filter(|value| !is_reference(&text[value.clone()]));
    places.extend(shaped.map(|value| Written { value, is_certain: true }));
    places
}

/// A variable's name, an axis, a pattern's group, a digest or a mask is no secret, and a command needs it.
fn is_reference(value: &str) -> bool {
    let is_digest = |digest: &str| digest.len() <= 8 && digest.chars().all(|c| c.is_ascii_hexdigit());
    let first = value.split(',').next().unwrap_or_default();
    value.starts_with(['$', '`', '{', '(', '[']) || first.strip_prefix('#').is_some_and(is_digest)
}

/// As `is_reference`, where no shell expands the value. Another may do so later, if it has a name in capitals.
pub fn is_quoted_reference(value: &str) -> bool {
    let Some(rest) = value.strip_prefix('$') else { return is_reference(value) };
    let name = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default();
    rest.starts_with(['{', '(']) || (!name.is_empty() && name == name.to_ascii_uppercase())
}

/// `value` without the word that goes before a key in a header.
pub fn without_scheme(value: &str) -> &str {
    let starts_with =
        |scheme: &&&str| value.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme));
    SCHEMES.iter().find(starts_with).map_or(value, |scheme| value[scheme.len()..].trim_start())
}

fn value_behind(text: &str, name: Range<usize>) -> Option<Range<usize>> {
    let after_name = text[name.end..].trim_start_matches(['"', '\'', '\\']);
    let (before, name) = (&text[..name.start], &text[name]);
    let rest = if let Some(rest) = after_name.strip_prefix('=') {
        rest
    } else if before.ends_with("${") {
        after_name.strip_prefix(":-").or(after_name.strip_prefix(":="))?
    } else if let Some(rest) = after_name.strip_prefix(" = ").filter(|rest| rest.starts_with(QUOTES)) {
        rest
    } else if let Some(rest) = after_name.strip_prefix(':') {
        // An error says `unknown key: qwen2.block_count`.
        Some(rest.trim_start_matches(' ')).filter(|_| !["key", "keys", "token"].contains(&name))?
    } else {
        // A line may be continued between a flag and its value.
        let rest = after_name.trim_start_matches(' ').trim_start_matches("\\\n").trim_start_matches([' ', '\t']);
        let is_flags_value = name.starts_with('-') && rest.len() < after_name.len() && !rest.starts_with('-');
        is_flags_value.then_some(rest)?
    };
    let unquoted = rest.trim_start_matches(['"', '\'', '\\']);
    let opening = &rest[..rest.len() - unquoted.len()];
    let mut quote = opening.chars().last().filter(|last| QUOTES.contains(last));
    let mut start = without_scheme(unquoted);
    let is_header = |header: &str| after_name.starts_with(':') && name.to_ascii_lowercase().ends_with(header);
    if is_header("authorization") && start.len() == unquoted.len() {
        start = without_any_scheme(start);
    }
    if quote.is_none() && (is_header("authorization") || is_header("cookie")) {
        // Such a value has several words, and goes as far as the header does.
        let starts_line = before.trim_end_matches(['<', '>', ' ']).chars().last().is_none_or(|last| last == '\n');
        quote = before.chars().last().filter(|last| QUOTES.contains(last)).or(starts_line.then_some('\n'));
    }
    // A quote that is followed by a space closes an empty value.
    let line = start.lines().next().unwrap_or_default();
    let end_at = |quote| if quote == '\n' { Some(line.len()) } else { line.find(quote) };
    let closed = quote.filter(|_| !start.starts_with(' ')).and_then(end_at);
    let length = closed
        .unwrap_or_else(|| start.find(|c: char| c.is_whitespace() || "\"'`;&|)]}".contains(c)).unwrap_or(start.len()));
    let value = start[..length].trim_end_matches(['\\', ',']);
    let offset = text.len() - start.len();
    let refers = if opening == "'" { is_quoted_reference(value) } else { is_reference(value) };
    (!refers && is_secret(name, value)).then_some(offset..offset + value.len())
}

/// A server may call its scheme anything, such as `Api-Key`.
fn without_any_scheme(value: &str) -> &str {
    let rest = value.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '-');
    let Some(key) = rest.strip_prefix(' ') else { return value };
    let first = key.split([' ', '\n', '"', '\'']).next().unwrap_or_default();
    if is_reference(first) || is_random(first) { key } else { value }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str) -> Vec<&str> {
        let mut values = Vec::from_iter(find(text).into_iter().map(|written| &text[written.value]));
        values.dedup();
        values
    }

    #[test]
    fn a_key_is_found_however_it_is_written() {
        let forms = [
            "HF_TOKEN=k3y-Value run",
            "export HF_TOKEN='k3y-Value'; run",
            "run --api-key \"k3y-Value\" -n 8",
            "run --api-key=k3y-Value|tee",
            "run --api-key \\\n  k3y-Value",
            "run '--hf-token' k3y-Value",
            "run -hft k3y-Value",
            "cmake -DLICENSE_KEY=k3y-Value",
            "curl -H 'Authorization: Bearer k3y-Value' host",
            "curl -H \"x-api-key: k3y-Value\" host",
            "curl -u me:k3y-Value host",
            "curl 'https://host/a?key=k3y-Value&b=1'",
            "git clone https://k3y-Value@host/a",
            r#"{"api_key": "k3y-Value", "n": 1}"#,
            r#"sh -c "run --api-key \"k3y-Value\"""#,
            "password = 'k3y-Value'",
            "curl -H 'Authorization: Api-Key k3y-Value' host",
            "curl --user=me:k3y-Value host",
            "curl --oauth2-bearer k3y-Value host",
            "curl 'https://host/a?sv=1&sig=k3y-Value&b=1'",
            "HF_TOKEN=${HF_TOKEN:-k3y-Value}; run",
            "H=\"Bearer k3y-Value\"",
            "sshpass -p 'k3y-Value' ssh box",
            "docker login -u me -p k3y-Value",
        ];
        for form in forms {
            assert_eq!(values(form), ["k3y-Value"], "{form}");
        }
        assert_eq!(values("DB_PASSWORD='two words' run"), ["two words"]);
        assert_eq!(values("run --api-key '$k3y' DB_PASSWORD='#k3y'"), ["$k3y", "#k3y"]);
        assert_eq!(values("curl -H 'Cookie: a=1; session=k3y' host"), ["a=1; session=k3y"]);
        assert_eq!(values("GET /\n> Cookie: a=1; session=k3y\r\n> Host: h"), ["a=1; session=k3y"]);
        assert_eq!(values("git clone https://me:k3y/Value@host/a"), ["me:k3y/Value"]);
    }

    #[test]
    fn a_key_of_a_known_shape_needs_no_name() {
        for start in ["hf_", "sk-", "sk-proj-", "ghp_", "github_pat_", "glpat-"] {
            let key = format!("{start}{}", "FAKE1".repeat(6));
            assert_eq!(values(&format!("echo {key} > /a/b")), [&key]);
        }
    }

    #[test]
    fn references_patterns_and_messages_hold_none() {
        let harmless =
            r#"ssh://git@host --api-key $KEY --api-key "{key}" MS_PER_TOKEN=(\S+) EOS_TOKEN=2 HF_TOKEN="" a"#;
        for text in [
            harmless,
            "unknown key: qwen2.block_count",
            "docker run -u 1000:1000 --password -v",
            "BOS token = 1",
            r#"ssh box "run --api-key '$KEY'" -H "Authorization: Api-Key $KEY" ${HF_TOKEN:?unset} a[api_key=#1a2b3c,n=1]"#,
            "hf_hub_download sk-mend-the-attention-kernel http://host:8080/a@b the bearer authentication login failed",
        ] {
            assert_eq!(values(text), [""; 0], "{text}");
        }
    }
}
