//! Numbers as different countries write them.

/// Spaces and apostrophes only ever group digits.
fn ungrouped(text: &str) -> String {
    text.replace(|c: char| c.is_whitespace() || c == '\'' || c == '’', "")
}

/// About four significant digits.
pub fn figure(value: f64) -> String {
    significant(value, 4)
}

/// With as many decimals as give it so many `digits`.
pub fn significant(value: f64, digits: u8) -> String {
    let before_mark = value.abs().log10().floor() + 1.0;
    let decimals = if value == 0.0 { 0.0 } else { (f64::from(digits) - before_mark).clamp(0.0, 9.0) };
    format!("{value:.*}", decimals as usize)
}

/// The decimal mark, if the number itself shows it. `1,234` and `1.234` do not.
pub fn decimal_mark(text: &str) -> Option<char> {
    let text = ungrouped(text);
    let (at, last) = text.char_indices().rfind(|(_, c)| ['.', ','].contains(c))?;
    let (whole, fraction) = (text[..at].trim_start_matches(['+', '-']), &text[at + 1..]);
    let could_group = fraction.len() == 3
        && fraction.bytes().all(|byte| byte.is_ascii_digit())
        && (1..=3).contains(&whole.len())
        && !whole.starts_with('0');
    if whole.contains(last) { Some(if last == '.' { ',' } else { '.' }) } else { (!could_group).then_some(last) }
}

/// The other mark may only stand between groups of three digits.
pub fn parse(text: &str, mark: char) -> Option<f64> {
    let text = ungrouped(text);
    let (whole, fraction) = text.split_once(mark).unwrap_or((&text, ""));
    let mut groups = whole.split(if mark == '.' { ',' } else { '.' });
    let first = groups.next()?;
    let digits = groups.try_fold(first.to_owned(), |digits, group| (group.len() == 3).then(|| digits + group))?;
    let plain = if text.contains(mark) { format!("{digits}.{fraction}") } else { digits };
    plain.parse().ok().filter(|value: &f64| value.is_finite())
}

/// For a figure that is always printed with decimals, so that its last mark is the decimal one.
pub fn with_decimals(text: &str) -> Option<f64> {
    parse(text, text.chars().rfind(|c| ['.', ','].contains(c)).unwrap_or('.'))
}

/// How a list of like figures is written, which tells how to read `1,234` and `1.234` in it.
#[derive(Clone, Copy, Default)]
pub struct Notation {
    has_point: bool,
    has_comma: bool,
    /// It has a whole number of three digits or more, beside which `1.234` may be a thousand.
    has_whole: bool,
}

impl Notation {
    pub const DOUBT: &str = "a figure whose comma or point may mark decimals or thousands";

    /// With one more figure of the list.
    pub fn with(self, text: &str) -> Self {
        Self {
            has_point: self.has_point || decimal_mark(text) == Some('.'),
            has_comma: self.has_comma || decimal_mark(text) == Some(','),
            has_whole: self.has_whole || (text.len() >= 3 && !text.contains(['.', ','])),
        }
    }

    /// `None` if neither `text` nor the list shows the decimal mark.
    pub fn read(self, text: &str) -> Option<f64> {
        let mark = match (decimal_mark(text), self.has_point, self.has_comma) {
            (Some(mark), ..) => mark,
            (None, false, true) => ',',
            (None, true, false) => '.',
            _ if !text.contains(['.', ',']) => '.',
            // Where nothing is near a thousand, three digits after a point are decimals.
            (None, false, false) if !self.has_whole && !text.contains(',') => '.',
            _ => return None,
        };
        parse(text, mark)
    }
}

/// What one step of the last digit of `text` is worth, if it was read as `value`: 0.01 for `12,50`.
pub fn last_digit(text: &str, value: f64) -> f64 {
    let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
    let digits: String = mantissa.chars().filter(char::is_ascii_digit).collect();
    // Whatever the marks and the exponent mean, the value is its digits times that step.
    match digits.parse::<f64>() {
        Ok(steps) if steps > 0.0 => tidy(value.abs() / steps),
        _ => 0.1f64.powi(digits.len().saturating_sub(1) as i32),
    }
}

/// For a count, whose marks only group digits, unless a spreadsheet has added `.0`.
pub fn whole(text: &str) -> Option<u64> {
    let mark = decimal_mark(text).unwrap_or(if text.contains('.') { ',' } else { '.' });
    parse(text, mark).filter(|value| *value >= 0.0 && value.fract() == 0.0).map(|value| value as u64)
}

/// How many milliseconds a unit of time has.
pub fn milliseconds_in(unit: &str) -> Option<f64> {
    match unit.to_lowercase().as_str() {
        "ns" => Some(1e-6),
        "us" | "µs" | "μs" => Some(1e-3),
        "ms" | "msec" => Some(1.0),
        "s" | "sec" | "secs" | "second" | "seconds" => Some(1e3),
        "m" | "min" => Some(6e4),
        "h" => Some(3.6e6),
        _ => None,
    }
}

/// How many KiB a unit of memory has. Programs that report memory count in powers of two, however they spell it.
pub fn kibibytes_in(unit: &str) -> Option<f64> {
    match unit.to_lowercase().as_str() {
        "b" | "bytes" => Some(1.0 / 1024.0),
        "k" | "kb" | "kib" | "kbytes" => Some(1.0),
        "m" | "mb" | "mib" => Some(1024.0),
        "g" | "gb" | "gib" => Some(1024.0 * 1024.0),
        _ => None,
    }
}

/// Whether a row with this label is a spreadsheet's sum of the others.
pub fn is_summary(label: &str) -> bool {
    let label = label.trim_matches(|c: char| !c.is_alphabetic()).to_lowercase();
    ["total", "totals", "grand total", "sum", "mean", "average", "avg", "median", "min", "max"]
        .contains(&label.as_str())
}

/// Rounds off what arithmetic adds, so that the mean of 0.1 and 0.2 is not shown as 0.15000000000000002.
pub fn tidy(value: f64) -> f64 {
    format!("{value:.13e}").parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_shows_its_mark_unless_it_could_be_a_thousand() {
        let cases = [
            ("1902,44", 1902.44),
            ("1.902,44", 1902.44),
            ("1,902.44", 1902.44),
            ("4.212.884", 4_212_884.0),
            ("0,125", 0.125),
            ("1\u{a0}902,4", 1902.4),
            ("4,2E+06", 4.2e6),
        ];
        for (text, value) in cases {
            assert_eq!(parse(text, decimal_mark(text).unwrap()), Some(value), "{text}");
        }
        assert_eq!([decimal_mark("1,234"), decimal_mark("12.345"), decimal_mark("1234")], [None; 3]);
        assert_eq!(["2048", "2,048", "2.048", "2 048", "2048.0"].map(whole), [Some(2048); 5]);
        assert_eq!([parse("1,23", '.'), parse("inf", '.'), parse("", '.')], [None; 3]);
    }
}
