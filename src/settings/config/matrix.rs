//! A matrix's combinations, and how their values fill `{name}`.

use std::sync::LazyLock;

use regex::Regex;

use super::file::{Entry, Value};
use crate::record::{cell, did_you_mean, quoted};
use crate::settings::UsageError;
use crate::settings::shell::{Place, Quoting, is_plain};

pub const MOST_CELLS: usize = 1000;

/// `{name}`, `{name.field}`, or either in double braces, which stands for itself in single ones.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"[\p{L}_][\w-]*(?:\.[\w-]+)?";
    Regex::new(&format!(r"\{{(\{{{name}\}})\}}|\{{({name})\}}")).expect("a valid pattern")
});

/// One value of each axis.
#[derive(Clone, Default)]
pub struct Combination {
    pub axes: Vec<(String, String)>,
    /// The axes, and the fields of named values.
    fillings: Vec<(String, String)>,
}

/// Every combination of the values of `axes`. The last axis changes fastest.
pub fn combinations(axes: &[Entry]) -> Result<Vec<Combination>, UsageError> {
    let mut all = vec![Combination::default()];
    for axis in axes {
        let values = values(axis)?;
        if all.len() * values.len() > MOST_CELLS {
            return Err(
                axis.error(format!("takes the matrix past its limit of {MOST_CELLS} cells\nhint: use fewer values"))
            );
        }
        let join = |start: &Combination, value: &Combination| Combination {
            axes: [&start.axes[..], &value.axes].concat(),
            fillings: [&start.fillings[..], &value.fillings].concat(),
        };
        all = all.iter().flat_map(|start| values.iter().map(|value| join(start, value))).collect();
    }
    Ok(all)
}

fn values(axis: &Entry) -> Result<Vec<Combination>, UsageError> {
    let value = |name: String, fields: Vec<(String, String)>| {
        let own = vec![(axis.key.clone(), name)];
        Combination { fillings: [own.clone(), fields].concat(), axes: own }
    };
    let field = |field: &Entry| Ok::<_, UsageError>((format!("{}.{}", axis.key, field.key), field.word()?));
    let values: Vec<Combination> = match &axis.value {
        Value::Table(named) => {
            let named = named
                .iter()
                .map(|each| Ok(value(each.key.clone(), each.table()?.iter().map(field).collect::<Result<_, _>>()?)));
            named.take(MOST_CELLS + 1).collect::<Result<_, UsageError>>()?
        }
        _ => axis.words()?.into_iter().take(MOST_CELLS + 1).map(|word| value(word, Vec::new())).collect(),
    };
    if !cell::is_name(&axis.key) || axis.key.contains('.') {
        return Err(axis.error("cannot name an axis\nhint: use letters, digits, - and _"));
    }
    if values.is_empty() {
        return Err(axis.error("has no values\nhint: list some, or remove it"));
    }
    if let Some(twice) =
        (1..values.len()).find(|at| values[..*at].iter().any(|earlier| earlier.axes == values[*at].axes))
    {
        return Err(
            axis.error(format!("has the value {:?} twice\nhint: to repeat runs, set `runs`", values[twice].axes[0].1))
        );
    }
    Ok(values)
}

/// What to write at a `place` so that the shell reads `value` there as one word of text.
/// `assignments` gains a line for `variable` if that is needed.
fn in_shell(
    place: Option<Place>,
    value: &str,
    variable: &str,
    assignments: &mut String,
) -> Result<String, &'static str> {
    let place =
        place.ok_or("the command is not well formed\nhint: look for a quote or a bracket that is not closed")?;
    if !place.is_safe_inside(value) {
        return Err("another shell would read it as code\n\
            hint: hand it over as an argument, as in sh -c 'prog \"$1\"' sh {name}, or through `env`");
    }
    let reference = match place.quoting {
        Quoting::Comment => return Ok(String::new()),
        Quoting::LiteralDocument { .. } if place.takes_as_it_is(value) => return Ok(value.to_owned()),
        Quoting::LiteralDocument { .. } => return Err("it would end the here-document\nhint: choose another end word"),
        Quoting::Arithmetic => return Err("it would be read as arithmetic\nhint: use only numbers inside $(( ))"),
        Quoting::AfterBackslash => return Err("a backslash stands before it\nhint: remove or double the backslash"),
        Quoting::Bare => format!("\"${variable}\""),
        Quoting::Double | Quoting::Document => format!("${{{variable}}}"),
        Quoting::Single => format!("'\"${{{variable}}}\"'"),
    };
    *assignments += &format!("{variable}={}; ", quoted([value]));
    Ok(reference)
}

impl Combination {
    /// `entry` with every `{name}` filled in. A regular expression has braces of its own, and is left alone.
    pub fn fill(&self, entry: &Entry) -> Result<Entry, UsageError> {
        let value = match &entry.value {
            _ if entry.key.eq_ignore_ascii_case("regex") => entry.value.clone(),
            Value::Text(text) => {
                let is_shell = entry.key.ends_with("-cmd") || entry.key == "prepare";
                Value::Text(self.fill_text(text, is_shell).map_err(|problem| entry.error(problem))?)
            }
            Value::List(items) => {
                let filled = items.iter().map(|item| Ok(self.fill(&entry.with(&entry.key, item.clone()))?.value));
                Value::List(filled.collect::<Result<_, UsageError>>()?)
            }
            Value::Table(entries) => {
                Value::Table(entries.iter().map(|inner| self.fill(inner)).collect::<Result<_, _>>()?)
            }
            other => other.clone(),
        };
        Ok(entry.with(&entry.key, value))
    }

    /// In shell code, a value that a shell would read as more than a word goes through a variable.
    pub fn fill_text(&self, text: &str, is_shell: bool) -> Result<String, String> {
        let (mut assignments, mut filled, mut copied) = (String::new(), String::new(), 0);
        for found in PLACEHOLDER.captures_iter(text) {
            let (whole, name) = (found.get_match(), found.get(2).map_or("", |name| name.as_str()));
            filled += &text[copied..whole.start()];
            copied = whole.end();
            match self.fillings.iter().enumerate().find(|(_, (known, _))| known == name) {
                _ if name.is_empty() => filled += &found[1],
                // `${name}` is the shell's own variable.
                _ if text[..whole.start()].ends_with('$') => filled += whole.as_str(),
                Some((_, (_, value))) if !is_shell || is_plain(value) => filled += value,
                Some((number, (_, value))) => {
                    let [before, after] =
                        [&text[..whole.start()], &text[copied..]].map(|code| PLACEHOLDER.replace_all(code, "0"));
                    let place = Place::between(&before, &after);
                    let word = in_shell(place, value, &format!("matrix_{number}"), &mut assignments);
                    filled += &word.map_err(|why| format!("cannot take {value:?} for {{{name}}}: {why}"))?;
                }
                None => {
                    let known = self.fillings.iter().map(|(known, _)| known.as_str());
                    let like =
                        if self.fillings.is_empty() { "add it to `matrix`".into() } else { did_you_mean(name, known) };
                    return Err(format!(
                        "has {{{name}}}, which no matrix fills\nhint: {like} (for plain braces, write {{{{{name}}}}})"
                    ));
                }
            }
        }
        Ok(assignments + &filled + &text[copied..])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn filled(code: &str, value: &str) -> Result<String, String> {
        Combination { axes: Vec::new(), fillings: vec![("v".into(), value.into())] }.fill_text(code, true)
    }

    fn printed(code: &str) -> Option<String> {
        crate::system::process::output_of(["sh", "-c", code].into_iter())
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn a_value_reaches_a_command_unchanged_inside_any_quotes(value in r#"[a'"$`\\;*(){}# \n]{0,8}"#) {
            let code = filled(r#"printf '<%s>' {v} "\"{v}" '"{v}' {{v}} "${none}""#, &value).unwrap();
            prop_assert_eq!(printed(&code), Some(format!("<{value}><\"{value}><\"{value}><{{v}}><>")));
        }

        #[test]
        fn a_value_stays_one_word_in_substitutions_and_documents(value in r#"[a'"$`\\;*(){}# \n]{0,8}"#) {
            let places = [
                r#"printf %s "$(printf '<%s>' {v})""#,
                r#"printf %s "$(case $((1<<2)) in 4) printf '<%s>' "{v}";; esac)""#,
                r#"printf %s "`printf '<%s>' {v}`""#,
                "# don't use {v}\nprintf '<%s>' {v}",
                "x=$(cat <<E\n<{v}>\nE\n); printf %s \"$x\"",
                "cat <<'E'\n<{v}>\nE",
                r#"sh -c 'printf "<%s>" "$1"' sh {v}"#,
            ];
            let code = filled(&places.join("\n"), &value).unwrap();
            let word = format!("<{value}>");
            prop_assert_eq!(printed(&code), Some(format!("{}\n{word}", word.repeat(places.len() - 1))));
        }

        #[test]
        fn a_nested_shell_gets_a_value_whole_or_it_is_refused(value in r#"[a'"$\\;* ]{0,3}"#) {
            let places = [
                r#"sh -c 'printf "<%s>" {v}'"#,
                r#"sh -ec 'printf "<%s>" "{v}"'"#,
                r#"eval "printf '<%s>' '{v}'""#,
                "sh <<E\nprintf '<%s>' '{v}'\nE",
            ];
            for code in places.iter().filter_map(|place| filled(place, &value).ok()) {
                prop_assert_eq!(printed(&code), Some(format!("<{value}>")), "{}", code);
            }
        }
    }

    #[test]
    fn only_the_values_that_a_nested_shell_would_misread_are_refused() {
        assert!(filled("sh -c 'prog {v}'", "a b").unwrap_err().contains("another shell would read it as code"));
        assert!(filled("ssh -p 22 host prog {v}", "a;b").is_err());
        assert!(filled("sh 2>log -c 'prog {v}'", "a;b").is_err());
        assert!(filled("cat <<E | sh\nprog {v}\nE", "a;b").is_err());
        assert!(filled("sh -c 'prog \"{v}\"'", "$HOME").is_err());
        for (code, value) in
            [("sh -c 'prog {v}'", "q4_0"), ("sh -c 'prog \"{v}\"'", "a; b"), ("ssh -i {v} host", "a b")]
        {
            assert!(filled(code, value).is_ok(), "{code}");
        }
    }
}
