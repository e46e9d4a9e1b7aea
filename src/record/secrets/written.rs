//! Finds the places in a text where a secret is written behind its name, as in a command, a header or a URL.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::names::is_secret;

const QUOTES: [char; 2] = ['"', '\''];
const SCHEMES: [&str; 3] = ["bearer ", "basic ", "token "];

/// Where a text says that it holds a secret.
pub struct Written {
    pub value: Range<usize>,
    /// It is a URL's login, which can be nothing else.
    pub is_login: bool,
}

pub fn find(text: &str) -> Vec<Written> {
    static NAME_OR_LOGIN: LazyLock<Regex> = LazyLock::new(|| {
        let login = r"://([!$-&(-.0-9:;=A-Z_a-z~@]+)@|(?:^| )(?:-u|--user) [\x22']?[\w.@-]+:([!#-&(-~]+)";
        let name = r"[\w.-]*(?i:key|token|secret|pass|credential|auth|cookie|hft|_pat)[\w.-]*";
        Regex::new(&format!("(?-u){login}|{name}")).expect("a valid pattern")
    });
    let mut places = Vec::new();
    for found in NAME_OR_LOGIN.captures_iter(text) {
        let written = match found.get(1).or(found.get(2)) {
            // `docker run -u 1000:1000` names a user and a group.
            Some(login) if login.as_str() == "git" || login.as_str().parse::<u32>().is_ok() => None,
            Some(login) => Some(Written { value: login.range(), is_login: found.get(1).is_some() }),
            None => value_behind(text, found.get_match().range()).map(|value| Written { value, is_login: false }),
        };
        places.extend(written.filter(|written| !is_reference(&text[written.value.clone()])));
    }
    places
}

/// A variable's name, an axis, a pattern's group or a mask is no secret, and a command needs it.
pub fn is_reference(value: &str) -> bool {
    value.starts_with(['$', '`', '{', '(', '[', '#'])
}

/// `value` without the word that goes before a key in a header.
pub fn without_scheme(value: &str) -> &str {
    let starts_with =
        |scheme: &&&str| value.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme));
    SCHEMES.iter().find(starts_with).map_or(value, |scheme| value[scheme.len()..].trim_start())
}

fn value_behind(text: &str, name: Range<usize>) -> Option<Range<usize>> {
    let after_name = text[name.end..].trim_start_matches(['"', '\'', '\\']);
    let name = &text[name];
    let rest = if let Some(rest) = after_name.strip_prefix('=') {
        rest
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
    let quote = rest[..rest.len() - unquoted.len()].chars().last().filter(|last| QUOTES.contains(last));
    let start = without_scheme(unquoted);
    // A quote that is followed by a space closes an empty value.
    let closed = quote.filter(|_| !start.starts_with(' ')).and_then(|quote| start.lines().next()?.find(quote));
    let length = closed
        .unwrap_or_else(|| start.find(|c: char| c.is_whitespace() || "\"'`;&|)]}".contains(c)).unwrap_or(start.len()));
    let value = start[..length].trim_end_matches(['\\', ',']);
    let offset = text.len() - start.len();
    is_secret(name, value).then_some(offset..offset + value.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str) -> Vec<&str> {
        find(text).into_iter().map(|written| &text[written.value]).collect()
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
        ];
        for form in forms {
            assert_eq!(values(form), ["k3y-Value"], "{form}");
        }
        assert_eq!(values("DB_PASSWORD='two words' run"), ["two words"]);
    }

    #[test]
    fn references_patterns_and_messages_hold_none() {
        let harmless =
            r#"ssh://git@host --api-key $KEY --api-key "{key}" MS_PER_TOKEN=(\S+) EOS_TOKEN=2 HF_TOKEN="" a"#;
        for text in
            [harmless, "unknown key: qwen2.block_count", "docker run -u 1000:1000 --password -v", "BOS token = 1"]
        {
            assert_eq!(values(text), [""; 0], "{text}");
        }
    }
}
