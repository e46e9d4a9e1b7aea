//! The names of a matrix's cells, such as `train[batch=8,size=small]`.

use std::sync::LazyLock;

use regex::Regex;

use super::{digest, secrets};

/// Whether it can name a workload or an axis.
pub fn is_name(text: &str) -> bool {
    (1..=100).contains(&text.len()) && text.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
}

/// A value that could be misread is quoted as in JSON, and a digest stands for one that holds a secret.
pub fn name(workload: &str, axes: &[(String, String)]) -> String {
    let pair = |(axis, value): &(String, String)| match value.contains(|c: char| c.is_control() || ",]\"".contains(c)) {
        _ if secrets::is_in_variable(axis, value) => format!("{axis}=#{:.6}", digest([value])),
        true => format!("{axis}={}", serde_json::Value::from(value.as_str())),
        false => format!("{axis}={value}"),
    };
    if axes.is_empty() {
        workload.to_owned()
    } else {
        format!("{workload}[{}]", axes.iter().map(pair).collect::<Vec<_>>().join(","))
    }
}

/// The workload and the axes that `name` was given.
pub fn parse(name: &str) -> (&str, Vec<(String, String)>) {
    static PAIR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"([^=,]+)=(?:("(?:[^"\\]|\\.)*")|([^,]*))"#).expect("a valid pattern"));
    let Some((workload, pairs)) = name.strip_suffix(']').and_then(|name| name.split_once('[')) else {
        return (name, Vec::new());
    };
    let pair = |found: regex::Captures<'_>| {
        let value = found
            .get(2)
            .map_or_else(|| found[3].to_owned(), |quoted| serde_json::from_str(quoted.as_str()).unwrap_or_default());
        (found[1].to_owned(), value)
    };
    (workload, PAIR.captures_iter(pairs).map(pair).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn a_name_gives_its_axes_back(axes in prop::collection::vec(("[a-z_]{1,3}", r#"[a=,\[\]"\\ \n語]{0,5}"#), 0..4)) {
            let name = super::name("train", &axes);
            prop_assert_eq!(super::parse(&name), ("train", axes));
        }
    }
}
