//! What a single profile of each side suggests. It is good enough to order a search, and proves nothing.

use std::collections::BTreeMap;
use std::path::Path;

use super::identity::{Identities, Symbols};
use super::names;
use super::stacks::{Frame, Profile};
use crate::record::testimony::Draft;
use crate::record::{Pair, Side};

const MOST_FUNCTIONS: usize = 3;
/// A function is named if it gains this share of what the first one gains.
const SHARE_OF_THE_FIRST: f64 = 1.0 / 3.0;
/// Its gain must also be so many times what chance does to a count of samples.
const LEAST_SCORE: f64 = 2.0;
/// Without the optimiser code takes several times as long, so files with this share of a run may double it.
const MOST_IDLE_SHARE: f64 = 0.15;

/// The source file of each function that is defined in only one, by its name without an extension.
#[derive(Default)]
pub struct Definitions(BTreeMap<String, String>);

impl Definitions {
    /// From the output of `nm -C -a -p` on object files, in which each source's name comes before its symbols.
    pub fn read(text: &str) -> Self {
        let (mut definitions, mut source) = (Self::default(), "");
        for (kind, symbol) in text.lines().filter_map(|line| line.split_once(' ')?.1.split_once(' ')) {
            match kind {
                "a" => source = Path::new(symbol).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default(),
                "t" | "T" if !symbol.starts_with('.') => _ = definitions.0.insert(names::plain(symbol), source.into()),
                _ => {}
            }
        }
        definitions
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each source's share of the whole time. A template counts for its caller, and a system's library for none.
    fn shares(&self, profile: &Profile) -> BTreeMap<&str, f64> {
        let mut shares: BTreeMap<&str, f64> = self.0.values().map(|source| (source.as_str(), 0.0)).collect();
        let total_ms = profile.total_ms();
        for (stack, ms) in &profile.ms {
            let defined = stack.iter().rev().find_map(|frame| Some((frame, self.0.get(frame.name.as_ref()?)?)));
            if let Some((frame, source)) = defined
                && stack.last().is_some_and(|innermost| innermost.file == frame.file)
            {
                *shares.entry(source).or_default() += ms / total_ms;
            }
        }
        shares
    }
}

/// A draft that leaves unoptimised the sources which together take little of either side's time.
pub fn draft(profiles: &Pair<Profile>, definitions: &Pair<Definitions>) -> Draft {
    let mut shares: BTreeMap<&str, f64> = BTreeMap::new();
    for (source, share) in Side::BOTH.into_iter().flat_map(|side| definitions[side].shares(&profiles[side])) {
        shares.entry(source).and_modify(|most| *most = most.max(share)).or_insert(share);
    }
    let mut sources = Vec::from_iter(shares);
    sources.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (mut draft, mut so_far) = (Draft::default(), 0.0);
    for (source, share) in sources {
        so_far += share;
        let kind = if so_far <= MOST_IDLE_SHARE { &mut draft.idle } else { &mut draft.busy };
        kind.insert(source.to_owned());
    }
    draft
}

/// The functions that take a larger share of the `slower` side's time, the one that gains most first.
/// Shares do not move with the machine's speed, as the times of two single runs do.
pub fn gainers(profiles: &Pair<Profile>, symbols: &Pair<Symbols>, slower: Side) -> Vec<String> {
    let identities = Identities::new(std::slice::from_ref(profiles), symbols);
    let mut shares: BTreeMap<String, Pair<f64>> = BTreeMap::new();
    for side in Side::BOTH {
        let total_ms = profiles[side].total_ms();
        for (stack, ms) in &profiles[side].ms {
            let is_own = |name: &String| !names::is_plumbing(name) && !is_of_a_library(name, stack);
            if let Some(name) = identities.names(stack).into_iter().rfind(is_own) {
                shares.entry(name).or_default()[side] += ms / total_ms;
            }
        }
    }
    let one_sample = profiles.as_ref().map(|profile| profile.sample_ms / profile.total_ms());
    let mut gains = Vec::new();
    for (name, share) in shares {
        let gain = share[slower] - share[slower.other()];
        let noise = (share.older * one_sample.older + share.newer * one_sample.newer).sqrt();
        if gain > LEAST_SCORE * noise {
            gains.push((name, gain));
        }
    }
    gains.sort_by(|a, b| b.1.total_cmp(&a.1));
    let least = SHARE_OF_THE_FIRST * gains.first().map_or(0.0, |first| first.1);
    gains.into_iter().take(MOST_FUNCTIONS).filter(|(_, gain)| *gain >= least).map(|(name, _)| name).collect()
}

/// No diff holds the body of `memcpy` or `expf`, so their time counts for their caller.
fn is_of_a_library(name: &str, stack: &[Frame]) -> bool {
    const OF_THE_SYSTEM: [&str; 4] = ["libc.so", "libm.so", "libstdc++.so", "libgomp.so"];
    stack.iter().any(|frame| frame.name.as_deref() == Some(name) && OF_THE_SYSTEM.contains(&frame.library()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(stacks: &[(&str, f64)]) -> Profile {
        let frame = |name| Frame::new(Some(name), if name == "expf" { "/lib/libm.so.6" } else { "/main" });
        let mut profile = Profile { sample_ms: 1.0, ..Profile::default() };
        stacks.iter().for_each(|(stack, ms)| profile.add(stack.split(';').map(frame).collect(), *ms));
        profile
    }

    #[test]
    fn a_slower_machine_makes_no_gainer_and_a_library_counts_for_its_caller() {
        let older = profile(&[("main;dot", 800.0), ("main;sample", 50.0), ("main;rope", 100.0)]);
        let slowed = profile(&[("main;dot", 1600.0), ("main;sample", 100.0), ("main;rope", 200.0)]);
        let changed = profile(&[("main;dot", 1600.0), ("main;sample;expf", 400.0), ("main;rope", 200.0)]);
        let gainers = |newer, slower| gainers(&Pair { older: older.clone(), newer }, &Pair::default(), slower);
        assert_eq!(gainers(slowed, Side::Newer), [""; 0]);
        assert_eq!(gainers(changed, Side::Newer), ["sample"]);
    }

    #[test]
    fn a_source_is_busy_if_it_is_on_either_side() {
        let listing = "\n0.o:\n0000 a ggml.c\n0000 t .text\n0010 T dot\n     U expf\n\n0000 a sampling.cpp\n\
                       0000 T sample(int)\n0000 W std::sort<int>(int*)\n0000 a arg.cpp\n0000 t parse\n0040 T main\n";
        let older = profile(&[("main;dot", 500.0), ("main;parse", 30.0), ("main;parse;expf", 470.0)]);
        let newer = profile(&[("main;dot", 500.0), ("main;sample;std::sort", 400.0)]);
        let draft = draft(&Pair { older, newer }, &Pair::from_fn(|_| Definitions::read(listing)));
        assert_eq!(draft, Draft { busy: ["ggml".into(), "sampling".into()].into(), idle: ["arg".into()].into() });
    }
}
