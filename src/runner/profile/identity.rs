//! Decides which function of one side is which of the other, across renaming, inlining and stripped symbols.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::names;
use super::stacks::{Frame, KERNEL, Profile};
use crate::record::{Pair, Side};

/// Two names that are this alike may be one function's, wherever it is called from.
const LEAST_LIKENESS: f64 = 0.7;
/// Two functions with one caller may be the same if the lesser time is this share of the greater.
const LEAST_TIME_RATIO: f64 = 0.5;

/// The functions that one side's programs and libraries define.
#[derive(Default)]
pub struct Symbols(HashSet<String>);

impl Symbols {
    /// From the output of `nm -C`.
    pub fn read(text: &str) -> Self {
        let function = |line: &str| {
            let (kind, symbol) = line.split_once(' ')?.1.split_once(' ')?;
            ["t", "T", "w", "W"].contains(&kind).then(|| names::plain(symbol))
        };
        Self(text.lines().filter_map(function).collect())
    }

    /// On macOS, C's names start with an underscore.
    fn has(&self, name: &str) -> bool {
        self.0.contains(name) || self.0.contains(&format!("_{name}"))
    }
}

/// What all runs of one side show of a function.
#[derive(Default)]
struct Usage {
    own_ms: f64,
    /// With all that it calls.
    whole_ms: f64,
    least_depth: usize,
    ms_by_caller: BTreeMap<String, f64>,
}

impl Usage {
    fn main_caller(&self) -> Option<&str> {
        self.ms_by_caller.iter().max_by(|a, b| a.1.total_cmp(b.1)).map(|(caller, _)| caller.as_str())
    }
}

type Usages = BTreeMap<String, Usage>;

/// The names under which both sides' frames are compared.
#[derive(Default)]
pub struct Identities {
    /// These libraries lack their symbols on at least one side, so each counts as one function.
    stripped: BTreeSet<String>,
    /// The newer name of each function that was renamed.
    renamed: BTreeMap<String, String>,
    /// These are inlined on one side, so on the other their time goes to their callers too.
    inlined: BTreeSet<String>,
    pub remarks: BTreeMap<String, String>,
}

impl Identities {
    pub fn new(rounds: &[Pair<Profile>], symbols: &Pair<Symbols>) -> Self {
        let mut identities = Self { stripped: stripped_libraries(rounds), ..Self::default() };
        let usages =
            Pair { older: identities.usages(rounds, Side::Older), newer: identities.usages(rounds, Side::Newer) };
        let only_in = |side: Side| -> Vec<&str> {
            let is_lacking = |name: &str| !symbols[side.other()].has(name) && !usages[side.other()].contains_key(name);
            usages[side].keys().map(String::as_str).filter(|name| symbols[side].has(name) && is_lacking(name)).collect()
        };
        let mut alone = Pair { older: only_in(Side::Older), newer: only_in(Side::Newer) };
        identities.find_renamed(&mut alone, &usages);
        for side in Side::BOTH {
            for name in &alone[side] {
                identities.explain_absence(name, side, &usages);
            }
        }
        identities
    }

    /// The names on `stack`, outermost first. Recursion is folded, and the kernel is named for its caller.
    pub fn names(&self, stack: &[Frame]) -> Vec<String> {
        let mut names: Vec<String> = Vec::new();
        for frame in stack {
            let name = match &frame.name {
                Some(name) if !self.stripped.contains(frame.library()) => {
                    self.renamed.get(name).unwrap_or(name).clone()
                }
                _ if frame.file.is_empty() => "[unknown]".to_owned(),
                _ => format!("[{}]", frame.library()),
            };
            match names.last() {
                Some(caller) if *caller == name || self.inlined.contains(&name) => {}
                Some(caller) if name == KERNEL => names.push(format!("{KERNEL} for {caller}")),
                _ => names.push(name),
            }
        }
        names
    }

    fn usages(&self, rounds: &[Pair<Profile>], side: Side) -> Usages {
        let mut usages = Usages::new();
        for (stack, ms) in rounds.iter().flat_map(|round| &round[side].ms) {
            let names = self.names(stack);
            for (depth, name) in names.iter().enumerate() {
                let usage = usages.entry(name.clone()).or_insert(Usage { least_depth: depth, ..Usage::default() });
                usage.least_depth = usage.least_depth.min(depth);
                usage.whole_ms += ms;
                if depth + 1 == names.len() {
                    usage.own_ms += ms;
                }
                if let Some(caller) = names[..depth].last() {
                    *usage.ms_by_caller.entry(caller.clone()).or_default() += ms;
                }
            }
        }
        usages
    }

    /// Pairs functions that are gone with new ones, and takes those out of `alone`.
    fn find_renamed(&mut self, alone: &mut Pair<Vec<&str>>, usages: &Pair<Usages>) {
        // Callers come first, as they may have been renamed too.
        alone.older.sort_by_key(|name| usages.older[*name].least_depth);
        for gone in std::mem::take(&mut alone.older) {
            let before = &usages.older[gone];
            let caller = before.main_caller().map(|name| self.renamed.get(name).map_or(name, String::as_str));
            let fit = |new: &str| {
                let after = &usages.newer[new];
                let likeness = strsim::sorensen_dice(gone, new);
                let time_ratio = before.whole_ms.min(after.whole_ms) / before.whole_ms.max(after.whole_ms);
                let takes_its_place =
                    caller.is_some() && caller == after.main_caller() && time_ratio >= LEAST_TIME_RATIO;
                (takes_its_place || likeness >= LEAST_LIKENESS).then_some(likeness + time_ratio)
            };
            let fits = alone.newer.iter().enumerate().filter_map(|(index, new)| Some((index, fit(new)?)));
            match fits.max_by(|a, b| a.1.total_cmp(&b.1)) {
                Some((index, _)) => {
                    let new = alone.newer.remove(index);
                    self.renamed.insert(gone.to_owned(), new.to_owned());
                    self.remarks.insert(new.to_owned(), format!("in place of {gone}"));
                }
                None => alone.older.push(gone),
            }
        }
    }

    /// A function that only `side` has is inlined on the other side if its caller does most of its work there.
    fn explain_absence(&mut self, name: &str, side: Side, usages: &Pair<Usages>) {
        let usage = &usages[side][name];
        let fate = if side == Side::Newer { "new, or no longer inlined" } else { "gone, or now inlined" };
        let own_ms = |side: Side, name: &str| usages[side].get(name).map(|usage| usage.own_ms);
        if let Some(caller) = usage.main_caller()
            && let (Some(here), Some(there)) = (own_ms(side, caller), own_ms(side.other(), caller))
            && usage.own_ms >= usage.whole_ms / 2.0
            && there - here >= usage.own_ms / 2.0
        {
            self.inlined.insert(name.to_owned());
            self.remarks.entry(caller.to_owned()).or_insert(format!("counted with {name}, which is {fate}"));
        } else {
            self.remarks.insert(name.to_owned(), fate.to_owned());
        }
    }
}

/// The libraries most of whose time has no name on one side, and does have names on the other.
fn stripped_libraries(rounds: &[Pair<Profile>]) -> BTreeSet<String> {
    let mut excess_of_named: BTreeMap<&str, Pair<f64>> = BTreeMap::new();
    for (round, side) in rounds.iter().flat_map(|round| Side::BOTH.map(|side| (round, side))) {
        for (stack, ms) in &round[side].ms {
            if let Some(frame) = stack.last() {
                excess_of_named.entry(frame.library()).or_default()[side] +=
                    if frame.name.is_some() { *ms } else { -ms };
            }
        }
    }
    excess_of_named.retain(|library, excess| !library.is_empty() && excess.older * excess.newer < 0.0);
    excess_of_named.into_keys().map(String::from).collect()
}
