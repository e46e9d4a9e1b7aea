//! A set of secret values, and the masks that take their places.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::names::{Rarity, is_random, is_secret};
use super::written::{self, is_quoted_reference, without_scheme};
use crate::record::{digest, quoted};

const MASK_START: &str = "[secret";
/// A note is cut at a length, and so may end in the start of a key. So much of one gives it away.
const TELLING_START: usize = 10;
/// Of a commit's hash in SHA-1 and in SHA-256.
const HASH_LENGTHS: [usize; 2] = [40, 64];

static MASK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[secret(?:#[0-9a-f]{8})?\]").expect("a valid pattern"));

fn mask(secret: &str) -> String {
    format!("{MASK_START}#{:.8}]", digest([secret]))
}

/// A weak password can be guessed from its digest, so what is made to be shared has none.
pub fn without_digests(text: &str) -> Cow<'_, str> {
    if text.contains(MASK_START) { MASK.replace_all(text, "[secret]") } else { text.into() }
}

/// The values that are known to be secret.
#[derive(Default)]
pub struct Secrets(BTreeMap<String, Rarity>);

impl Secrets {
    pub fn learn_value(&mut self, value: &str) {
        let value = without_scheme(value.trim());
        if value.is_empty() || value.contains(MASK_START) {
            return;
        }
        self.0.insert(value.to_owned(), Rarity::of(value));
        let in_quotes = quoted([value]);
        if !in_quotes.contains(value) {
            self.0.insert(in_quotes, Rarity::of(value));
        }
        // Quoting changes a value only at these, and a list of keys or cookies or a login is also used in parts.
        for part in
            value.split(|c: char| c.is_whitespace() || "\"'\\$`!^,:;=".contains(c)).filter(|part| is_random(part))
        {
            self.0.insert(part.to_owned(), Rarity::of(part));
        }
    }

    pub fn learn_variable(&mut self, name: &str, value: &str) {
        if is_secret(name, value) { self.learn_value(value) } else { self.learn_text(value) }
    }

    pub fn learn_text(&mut self, text: &str) {
        for written in written::find(text) {
            self.learn_value(&text[written.value]);
        }
    }

    pub fn learn_words(&mut self, words: &[String]) {
        words.iter().for_each(|word| self.learn_text(word));
        for pair in words.windows(2).filter(|pair| is_flags_secret(&pair[0], &pair[1])) {
            self.learn_value(&pair[1]);
        }
    }

    pub fn hide<'t>(&self, text: &'t str) -> Cow<'t, str> {
        // Most cells of a table are empty.
        let mut places = if text.is_empty() { Vec::new() } else { self.places_in(text) };
        if places.is_empty() {
            return text.into();
        }
        if text.contains(MASK_START) {
            let masks = Vec::from_iter(MASK.find_iter(text).map(|mask| mask.range()));
            places.retain(|place| {
                let next = masks.get(masks.partition_point(|mask| mask.end <= place.start));
                next.is_none_or(|mask| place.end <= mask.start)
            });
        }
        let (mut hidden, mut copied) = (String::new(), 0);
        for place in joined(places) {
            hidden += &text[copied..place.start];
            copied = place.end;
            hidden += &mask(&text[place]);
        }
        (hidden + &text[copied..]).into()
    }

    pub fn hide_variable(&self, name: &str, value: &str) -> String {
        if is_secret(name, value) && !value.contains(MASK_START) { mask(value) } else { self.hide_word("", value) }
    }

    /// Hides a word that the user wrote after the word `before`. It is none of ours, so it may be a secret as a whole.
    pub fn hide_word(&self, before: &str, word: &str) -> String {
        let is_known = self.0.get(word).is_some_and(|rarity| *rarity > Rarity::Common);
        if is_known || is_flags_secret(before, word) { mask(word) } else { self.hide(word).into_owned() }
    }

    pub fn hide_in_json<'t>(&self, json: &'t str) -> Cow<'t, str> {
        static STRING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*""#).expect("a valid pattern"));
        // Without escapes each string stands there as it is, so most lines need only one look.
        if !json.contains('\\') && self.places_in(json).is_empty() {
            return json.into();
        }
        STRING.replace_all(json, |found: &Captures<'_>| {
            match self.hide(&serde_json::from_str::<String>(&found[0]).unwrap_or_default()) {
                Cow::Owned(hidden) => Value::from(hidden).to_string(),
                Cow::Borrowed(_) => found[0].to_owned(),
            }
        })
    }

    fn places_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        for written in written::find(text) {
            // A script may print a key that never passed through us, but `add --api-key support` is only prose.
            let value = &text[written.value.clone()];
            if written.is_certain || self.0.contains_key(value) || is_random(value) {
                places.push(written.value);
            }
        }
        for (secret, rarity) in &self.0 {
            let found = text.match_indices(secret.as_str()).map(|(start, _)| start..start + secret.len());
            match rarity {
                Rarity::Common => {}
                Rarity::Wordlike => places.extend(found.filter(|place| is_one_of_several_words(text, place))),
                Rarity::Digits => places.extend(found.filter(|place| !is_in_hash_or_figure(text, place))),
                Rarity::Unique => places.extend(found.chain(cut_off(text, secret))),
            }
        }
        places
    }
}

fn is_flags_secret(flag: &str, word: &str) -> bool {
    let is_value = !word.starts_with('-') && !is_quoted_reference(word);
    flag.starts_with('-') && !flag.contains(['=', ' ']) && is_value && is_secret(flag, word)
}

/// A text of one word is a name, a hash or a status, which must stay readable for programs.
fn is_one_of_several_words(text: &str, place: &Range<usize>) -> bool {
    let is_in_word = |c: char| c.is_alphanumeric() || "_-/".contains(c);
    place.len() < text.len() && !text[..place.start].ends_with(is_in_word) && !text[place.end..].starts_with(is_in_word)
}

/// Whether the digits at `place` are a commit's hash where programs and links need one, or only a part of a number.
fn is_in_hash_or_figure(text: &str, place: &Range<usize>) -> bool {
    let around = |is_part: fn(char) -> bool| {
        let (before, after) =
            (text[..place.start].trim_end_matches(is_part), text[place.end..].trim_start_matches(is_part));
        &text[before.len()..text.len() - after.len()]
    };
    let (digits, figure) = (around(|c| c.is_ascii_hexdigit()), around(|c| c.is_ascii_digit() || c == '.'));
    let is_linked = ["/commit/", "/compare/", "..."].iter().any(|start| text[..place.start].ends_with(start));
    let is_hash =
        HASH_LENGTHS.contains(&digits.len()) && (digits.len() > place.len() || digits.len() == text.len() || is_linked);
    let figure = figure.trim_matches('.');
    is_hash || (figure.len() > place.len() && figure.parse::<f64>().is_ok())
}

/// The start of `secret`, if `text` ends with it.
fn cut_off(text: &str, secret: &str) -> Option<Range<usize>> {
    let start = text.rfind(secret.get(..TELLING_START)?)?;
    secret.starts_with(&text[start..]).then_some(start..text.len())
}

/// In order, with those that overlap made one.
fn joined(mut places: Vec<Range<usize>>) -> Vec<Range<usize>> {
    places.sort_by_key(|place| place.start);
    let mut joined: Vec<Range<usize>> = Vec::new();
    for place in places {
        match joined.last_mut() {
            Some(last) if place.start < last.end => last.end = last.end.max(place.end),
            _ => joined.push(place),
        }
    }
    joined
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn knowing(values: &[&str]) -> Secrets {
        let mut secrets = Secrets::default();
        values.iter().for_each(|value| secrets.learn_variable("PASSWORD", value));
        secrets
    }

    fn shown(secrets: &Secrets, text: &str) -> String {
        without_digests(&secrets.hide(text)).into_owned()
    }

    #[test]
    fn a_short_or_common_value_is_hidden_only_where_it_cannot_be_something_else() {
        let secrets = knowing(&["1", "123456", "timeout", "abcdef12", "secret"]);
        let line =
            json!({"status": "timeout", "timeout": 123456, "id": "abcdef12", "note": "took 123456 at abcdef123"});
        assert_eq!(secrets.hide_in_json(&line.to_string()), line.to_string());
        assert_eq!(
            shown(&secrets, "PASSWORD=1 -n 1 --api-key 123456 is not timeout or secret"),
            "PASSWORD=[secret] -n 1 --api-key [secret] is not [secret] or [secret]"
        );
    }

    #[test]
    fn a_long_row_of_digits_is_hidden_anywhere_but_in_a_hash_or_a_figure() {
        let (hex, number, commit) = ("0a1b2c3d".repeat(4), "1234567890123456", "9f".repeat(20));
        let secrets = knowing(&[&hex, number, &commit]);
        assert_eq!(
            shown(&secrets, &format!("/v1/{hex}/a id_{number}. /{commit}")),
            "/v1/[secret]/a id_[secret]. /[secret]"
        );
        assert_eq!(shown(&secrets, &hex), "[secret]");
        for kept in [format!("at {hex}01234567 took 0.{number}"), format!("https://host/commit/{commit}"), commit] {
            assert_eq!(shown(&secrets, &kept), kept);
        }
    }

    #[test]
    fn a_key_is_hidden_in_parts_and_where_it_is_cut_off() {
        let secrets = knowing(&["Bearer first-Key-0001,other-Key-0002"]);
        assert_eq!(shown(&secrets, "Bearer other-Key-0002 or first-Key-00"), "Bearer [secret] or [secret]");
    }

    #[test]
    fn an_unknown_key_is_hidden_behind_its_name_and_prose_is_not() {
        let hidden = shown(&Secrets::default(), "add --api-key support; + run --api-key sk-abc123 https://me:pw@host");
        assert_eq!(hidden, "add --api-key support; + run --api-key [secret] https://[secret]@host");
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn no_quoting_lets_a_key_through_and_hiding_twice_changes_nothing(
            key in r#"K[a-z]{8}9[ "'\\$é]{0,3}[a-z]{0,3}"#,
            around in r#"(--api-key|TOKEN|[ =:"'\\a1é@]|://){0,8}"#,
        ) {
            let secrets = knowing(&[&key]);
            let line = json!({"text": format!("{around}{}{around}", quoted([quoted([&key])])), "figure": 0.1}).to_string();
            let hidden = secrets.hide_in_json(&line);
            prop_assert!(!hidden.contains(&key[..10]), "{hidden}");
            prop_assert_eq!(&serde_json::from_str::<Value>(&hidden).unwrap()["figure"], 0.1);
            let command = format!("run --api-key {} -n 8", quoted([&key]));
            let once = secrets.hide(&command);
            prop_assert_eq!(&secrets.hide(&once), &once);
        }
    }
}
