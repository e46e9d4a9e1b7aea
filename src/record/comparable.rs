//! The one rule for whether two figures may be compared, and why not.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::metric::{self, Quirk};
use super::run::{FAR_SHORTER, TOO_LITTLE};
use super::setup::Setup;
use super::text::clipped;
use super::tidy;

/// A value in a difference's words is cut to this many characters.
const LONGEST_VALUE: usize = 120;
/// Builds differ in whether they count the first token and the last.
const MISCOUNTED_TOKENS: f64 = 2.0;

/// What a figure was measured under, or will be.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    pub setup: &'a Setup,
    pub quirks: &'a [Quirk],
    /// What a prebuilt program's log says that it was compiled by. That of our own builds is in the setup.
    pub compiler: Option<&'a str>,
    /// The file of settings that its runs have read. No setup can hold that, as only newer commits read one.
    pub config_file: Option<&'a str>,
    /// How many tokens its runs have made.
    pub tokens: Option<f64>,
}

impl<'a> Conditions<'a> {
    /// Where only the setup matters.
    pub fn of(setup: &'a Setup) -> Self {
        Self { setup, quirks: &[], compiler: None, config_file: None, tokens: None }
    }
}

/// Whether two figures may be compared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Comparable {
    Directly,
    /// They were measured in other shards, so references must put them on one scale first.
    AfterLevelling,
    No(Vec<Difference>),
}

/// The part of a setup in which two runs differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// One of the two is known only as text, so nothing shows that they agree.
    Record,
    /// The same model is in another file format.
    Container,
    Model,
    Build,
    Compiler,
    Arguments,
    Inputs,
    Machine,
    /// A timing line means something else.
    Meaning,
    /// One of the two ends its text sooner.
    Length,
}

/// One reason why two figures do not compare. Its words are what users see at a seam.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    pub part: Part,
    words: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)
    }
}

impl Comparable {
    pub fn differences(&self) -> &[Difference] {
        match self {
            Self::No(differences) => differences,
            Self::Directly | Self::AfterLevelling => &[],
        }
    }

    /// The differences in words, if there are any.
    pub fn why_not(&self) -> Option<String> {
        let words = Vec::from_iter(self.differences().iter().map(|difference| difference.words.as_str()));
        (!words.is_empty()).then(|| words.join(", "))
    }

    pub fn differs_in(&self, part: Part) -> bool {
        self.differences().iter().any(|difference| difference.part == part)
    }

    /// Whether the two compare, or would but for `parts`.
    pub fn holds_apart_from(&self, parts: &[Part]) -> bool {
        self.differences().iter().all(|difference| parts.contains(&difference.part))
    }
}

/// Whether figures of `metric`, or of every metric if it is `None`, compare between `older` and `newer`.
pub fn comparable(older: Conditions<'_>, newer: Conditions<'_>, metric: Option<&str>) -> Comparable {
    let mut differences = Differences::default();
    if older.setup != newer.setup {
        differences.of_work(older.setup, newer.setup);
        // Shards measure references so that they can run anywhere.
        let has_shard = older.setup.shard.is_some() || newer.setup.shard.is_some();
        let has_name = older.setup.machine.name.is_some() || newer.setup.machine.name.is_some();
        if !has_shard || (has_name && older.setup.machine_name() != newer.setup.machine_name()) {
            differences.of_machine(older.setup, newer.setup);
        }
    }
    if let (Some(old), Some(new)) = (older.compiler, newer.compiler) {
        differences.of_text(Part::Compiler, "compiler", old, new);
    }
    let files = [older, newer].map(|side| side.config_file.unwrap_or_default());
    differences.of_text(Part::Inputs, "settings from", files[0], files[1]);
    // Another setup may ask for another length.
    if let (Some(old), Some(new)) = (older.tokens, newer.tokens)
        && differences.0.is_empty()
    {
        differences.of_length(old, new, metric);
    }
    differences.of_meaning(older.quirks, newer.quirks, metric);
    if !differences.0.is_empty() {
        Comparable::No(differences.0)
    } else if older.setup == newer.setup {
        Comparable::Directly
    } else {
        Comparable::AfterLevelling
    }
}

/// The differences between two setups that have been found so far.
#[derive(Default)]
struct Differences(Vec<Difference>);

impl Differences {
    fn add(&mut self, part: Part, words: String) {
        self.0.push(Difference { part, words });
    }

    fn of_length(&mut self, old: f64, new: f64, metric: Option<&str>) {
        let share = if metric.is_some_and(metric::is_per_token) { FAR_SHORTER } else { TOO_LITTLE };
        if old.min(new) <= share * old.max(new) && (old - new).abs() > MISCOUNTED_TOKENS {
            self.add(Part::Length, format!("tokens made {} to {}", tidy(old), tidy(new)));
        }
    }

    fn of_text(&mut self, part: Part, name: &str, old: &str, new: &str) {
        // Two long values that differ only near their ends must not be cut to the same words.
        let shared = old.chars().zip(new.chars()).take_while(|(old, new)| old == new).count();
        let skipped = if shared + 1 >= LONGEST_VALUE { shared - LONGEST_VALUE / 4 } else { 0 };
        let shown = |value: &str| match (value, skipped) {
            ("", _) => "none".to_owned(),
            (_, 0) => clipped(value, LONGEST_VALUE),
            _ => clipped(&String::from_iter(['…'].into_iter().chain(value.chars().skip(skipped))), LONGEST_VALUE),
        };
        if old != new {
            self.add(part, format!("{name} {} to {}", shown(old), shown(new)));
        }
    }

    /// Names only the options that one side lacks, unless the two differ in nothing but their order.
    fn of_command(&mut self, part: Part, name: &str, old: &str, new: &str) {
        if old == new {
            return;
        }
        match (options_beyond(old, new), options_beyond(new, old)) {
            (only_old, only_new) if only_old != only_new => self.of_text(part, name, &only_old, &only_new),
            _ => self.of_text(part, name, old, new),
        }
    }

    fn of_entries(&mut self, part: Part, noun: &str, old: &BTreeMap<String, String>, new: &BTreeMap<String, String>) {
        for name in BTreeSet::from_iter(old.keys().chain(new.keys())) {
            // A variable that is set to nothing differs from one that is not set.
            let value = |entries: &BTreeMap<String, String>| match entries.get(name).map(String::as_str) {
                Some("") => "''".to_owned(),
                value => value.unwrap_or_default().to_owned(),
            };
            self.of_text(part, format!("{noun} {name}").trim_start(), &value(old), &value(new));
        }
    }

    fn of_work(&mut self, old: &Setup, new: &Setup) {
        let container = |setup: &Setup| setup.container.map(|container| container.to_string()).unwrap_or_default();
        self.of_text(Part::Container, "container", &container(old), &container(new));
        let (old_text, new_text) = (old.text(), new.text());
        if old.text_only.is_some() != new.text_only.is_some() {
            self.add(Part::Record, "one side is imported, or was stored by an earlier version of llamatrack".into());
            return;
        }
        if !is_one_model_in_two_containers(old, new) {
            self.of_text(Part::Model, "model", &old_text.model, &new_text.model);
        }
        self.of_command(Part::Build, "build", &old_text.build, &new_text.build);
        if old.text_only.is_some() || old.build.method != new.build.method {
            self.of_text(Part::Compiler, "compiler", &old_text.compiler, &new_text.compiler);
        } else {
            self.of_entries(Part::Compiler, "tool", &old.build.tools, &new.build.tools);
        }
        self.of_command(Part::Arguments, "arguments", &old_text.arguments, &new_text.arguments);
        self.of_entries(Part::Inputs, "input", &old.run.inputs, &new.run.inputs);
    }

    fn of_machine(&mut self, old: &Setup, new: &Setup) {
        if old.text_only.is_some() != new.text_only.is_some() {
            return;
        }
        if old.machine.devices == new.machine.devices {
            self.of_text(Part::Machine, "machine", &old.text().machine, &new.text().machine);
        } else {
            self.of_text(Part::Machine, "device", &old.machine.devices.join("; "), &new.machine.devices.join("; "));
        }
        self.of_text(Part::Machine, "host", old.machine_name(), new.machine_name());
        self.of_entries(Part::Machine, "", &old.machine.variables, &new.machine.variables);
        self.of_entries(Part::Machine, "program", &old.machine.programs, &new.machine.programs);
    }

    fn of_meaning(&mut self, old: &[Quirk], new: &[Quirk], metric: Option<&str>) {
        let mut changed = BTreeSet::new();
        for quirk in old.iter().chain(new) {
            if old.contains(quirk) != new.contains(quirk) {
                changed.extend(quirk.metrics());
            }
        }
        changed.retain(|name: &&str| metric.is_none_or(|metric| metric == *name));
        if !changed.is_empty() {
            self.add(Part::Meaning, format!("new meaning of {}", Vec::from_iter(changed).join(" and ")));
        }
    }
}

/// The words of a command, with each flag joined to the value behind it.
fn options(command: &str) -> Vec<String> {
    let mut words = command.split_whitespace().peekable();
    let mut options = Vec::new();
    while let Some(word) = words.next() {
        let is_value = |next: &&str| !next.starts_with(['-', '[']) || next.parse::<f64>().is_ok();
        let value = words.next_if(|next| word.starts_with('-') && !word.contains('=') && is_value(next));
        options.push(value.map_or(word.to_owned(), |value| format!("{word} {value}")));
    }
    options
}

/// The options of `command` that `other` lacks, or has less often.
fn options_beyond(command: &str, other: &str) -> String {
    let mut counts: BTreeMap<String, isize> = BTreeMap::new();
    for option in options(other) {
        *counts.entry(option).or_default() += 1;
    }
    let mut own = options(command);
    own.retain(|option| {
        let left = counts.entry(option.clone()).or_default();
        *left -= 1;
        *left < 0
    });
    own.join(" ")
}

fn is_one_model_in_two_containers(old: &Setup, new: &Setup) -> bool {
    let (Some(old_model), Some(new_model)) = (&old.model, &new.model) else { return false };
    old.container != new.container && old_model.shape.is_some() && old_model.shape == new_model.shape
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{BuildMethod, Container, ModelId, SetupText, SetupValues, Shard};

    fn setup(change: impl FnOnce(&mut SetupValues)) -> Setup {
        let model = ModelId { name: "a".into(), fingerprint: Some("1".into()), shape: Some("64x2".into()) };
        let mut values = SetupValues { container: Some(Container::Ggmf), model: Some(model), ..Default::default() };
        change(&mut values);
        Setup::new(values)
    }

    fn why(change: impl FnOnce(&mut SetupValues)) -> Vec<String> {
        let verdict = comparable(Conditions::of(&setup(|_| {})), Conditions::of(&setup(change)), None);
        verdict.differences().iter().map(Difference::to_string).collect()
    }

    #[test]
    fn every_part_of_a_setup_keeps_figures_apart_and_is_named() {
        assert_eq!(why(|values| values.build.method = BuildMethod::Make), ["build unbuilt to make"]);
        assert_eq!(why(|values| _ = values.build.tools.insert("nvcc".into(), "12".into())), ["tool nvcc none to 12"]);
        assert_eq!(why(|values| values.run.arguments.push("-fa".into())), ["arguments none to -fa"]);
        assert_eq!(why(|values| _ = values.run.inputs.insert("/p".into(), "9".into())), ["input /p none to 9"]);
        assert_eq!(why(|values| _ = values.machine.variables.insert("GPU".into(), "".into())), ["GPU none to ''"]);
        assert_eq!(why(|values| values.machine.host = "b".into()), ["host none to b"]);
        assert_eq!(why(|values| values.machine.devices.push("A (driver 2)".into())), ["device none to A (driver 2)"]);
        assert_eq!(why(|values| values.model = None), ["model a (1) to none"]);
        assert_eq!(why(|values| values.text_only = Some(SetupText::default())).len(), 1);
    }

    #[test]
    fn long_values_are_shown_where_they_differ() {
        let mut differences = Differences::default();
        let [old, new] = ["off", "on"].map(|last| format!("{}-fa {last}", "-x 1 ".repeat(60)));
        differences.of_text(Part::Arguments, "arguments", &old, &new);
        let words = differences.0[0].to_string();
        assert!(words.contains("-fa off to …") && words.ends_with("-fa on"), "{words}");
    }

    #[test]
    fn of_two_commands_only_the_options_that_differ_are_named() {
        let words = |old: &str, new: &str| {
            let mut differences = Differences::default();
            differences.of_command(Part::Arguments, "arguments", old, new);
            differences.0[0].to_string()
        };
        assert_eq!(words("A=1 main -t 4 -n 8 -s -1", "A=2 main -t 4 -n 8 -s -2"), "arguments A=1 -s -1 to A=2 -s -2");
        assert_eq!(words("main -t 4 -n 8", "main -t 8 -n 4"), "arguments -t 4 -n 8 to -t 8 -n 4");
        assert_eq!(words("main -v", "main -v -v"), "arguments none to -v");
        assert_eq!(words("cp a b", "cp b a"), "arguments cp a b to cp b a");
    }

    #[test]
    fn another_file_is_the_same_model_only_in_another_container() {
        let other_file = |values: &mut SetupValues| values.model.as_mut().unwrap().fingerprint = Some("2".into());
        assert_eq!(why(other_file), ["model a (1) to a (2)"]);
        let converted = |values: &mut SetupValues| {
            other_file(values);
            values.container = Some(Container::GgjtV1);
        };
        assert_eq!(why(converted), ["container ggmf to ggjt-v1"]);
    }

    #[test]
    fn a_shard_on_another_machine_needs_levelling() {
        let plain = setup(|_| {});
        let shard = Shard { index: 0, count: 2, range: String::new(), own: [0, 1] };
        let elsewhere = setup(|values| values.machine.host = "b".into()).with_shard(shard);
        assert_eq!(comparable(Conditions::of(&plain), Conditions::of(&plain), None), Comparable::Directly);
        assert_eq!(comparable(Conditions::of(&plain), Conditions::of(&elsewhere), None), Comparable::AfterLevelling);
    }

    #[test]
    fn a_quirk_matters_only_to_the_metrics_that_it_changes() {
        let plain = setup(|_| {});
        let old = Conditions { quirks: &[Quirk::EvalIncludesPrompt], ..Conditions::of(&plain) };
        assert!(comparable(old, Conditions::of(&plain), Some("token_ms")).differs_in(Part::Meaning));
        assert_eq!(comparable(old, Conditions::of(&plain), Some("wall_s")), Comparable::Directly);
    }
}
