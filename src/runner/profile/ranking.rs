//! Lists the functions whose time differs between two sides by more than the runs differ among themselves.

use std::collections::BTreeMap;

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::identity::{Identities, Symbols};
use super::names;
use super::stacks::Profile;
use crate::record::explanation::{Entry, Ranking, Time};
use crate::record::{Pair, Side};
use crate::stats::{deviation, mean};

/// The chance that two equal builds have any function listed.
const FALSE_ALARMS: f64 = 0.01;
/// A difference below this share of the whole time is never listed.
const LEAST_SHARE: f64 = 0.002;
const MOST_ENTRIES: usize = 30;
const MOST_STACKS: usize = 400;

/// What the runs of both sides show of one function.
#[derive(Default)]
struct Function {
    /// Its own time in each round.
    ms: Vec<Pair<f64>>,
    library: String,
    gain_by_caller: BTreeMap<String, f64>,
}

/// Each of `rounds` is a run of both sides, made one after the other. There must be at least two.
pub fn rank(rounds: &[Pair<Profile>], symbols: &Pair<Symbols>, is_per_token: bool) -> Ranking {
    let identities = Identities::new(rounds, symbols);
    let mut functions: BTreeMap<String, Function> = BTreeMap::new();
    let mut stacks: Pair<BTreeMap<String, f64>> = Pair::default();
    let mut totals = vec![Pair::default(); rounds.len()];
    for (index, side) in (0..rounds.len()).flat_map(|index| Side::BOTH.map(|side| (index, side))) {
        for (frames, ms) in &rounds[index][side].ms {
            let names = identities.names(frames);
            let (Some((name, callers)), Some(frame)) = (names.split_last(), frames.last()) else { continue };
            let function = functions.entry(name.clone()).or_default();
            function.ms.resize(rounds.len(), Pair::default());
            function.ms[index][side] += ms;
            frame.library().clone_into(&mut function.library);
            if let Some(caller) = callers.iter().rfind(|caller| !names::is_plumbing(caller) && *caller != name) {
                *function.gain_by_caller.entry(caller.clone()).or_default() +=
                    if side == Side::Newer { *ms } else { -ms };
            }
            totals[index][side] += ms;
            let path = Vec::from_iter(names.iter().map(|name| name.replace(';', ","))).join(";");
            *stacks[side].entry(path).or_default() += ms / rounds.len() as f64;
        }
    }

    let total = time_of(&totals);
    let least_ms = LEAST_SHARE * total.ms.older.max(total.ms.newer);
    // Which functions are tested must not depend on which side is which.
    functions.retain(|_, function| {
        let Pair { older, newer } = time_of(&function.ms).ms;
        older + newer >= least_ms
    });
    let least_score = t_quantile(FALSE_ALARMS / functions.len().max(1) as f64, rounds.len());
    let sample_ms = rounds.iter().map(|round| round.older.sample_ms.max(round.newer.sample_ms)).fold(0.0, f64::max);
    let mut entries = Vec::new();
    for (name, function) in functions {
        let time = time_of(&function.ms);
        if time.gain().abs() < least_ms || score(&function.ms, sample_ms) * time.gain().signum() < least_score {
            continue;
        }
        let toward_gain = |gain: &f64| gain * time.gain().signum();
        let caller = function.gain_by_caller.into_iter().max_by(|a, b| toward_gain(&a.1).total_cmp(&toward_gain(&b.1)));
        entries.push(Entry {
            time,
            library: (!function.library.is_empty()).then_some(function.library),
            caller: caller.map(|(name, _)| name),
            remark: identities.remarks.get(&name).cloned(),
            name,
        });
    }
    entries.sort_by(|a, b| b.time.gain().abs().total_cmp(&a.time.gain().abs()));
    entries.truncate(MOST_ENTRIES);

    let mut ranking =
        Ranking { runs: rounds.len(), is_per_token, is_of_the_prompt: false, total, entries, stacks: Vec::new() };
    ranking.stacks = Vec::from_iter(std::mem::take(&mut stacks[ranking.slower_side()]));
    ranking.stacks.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranking.stacks.truncate(MOST_STACKS);
    ranking
}

/// The t statistic of so many `rounds` that is exceeded, either way, with this `chance`.
fn t_quantile(chance: f64, rounds: usize) -> f64 {
    StudentsT::new(0.0, 1.0, rounds as f64 - 1.0).map_or(f64::MAX, |t| t.inverse_cdf(1.0 - chance / 2.0))
}

fn time_of(rounds: &[Pair<f64>]) -> Time {
    let mean_of = |side: Side| mean(&Vec::from_iter(rounds.iter().map(|round| round[side]))).unwrap_or_default();
    let gains = Vec::from_iter(rounds.iter().map(|round| round.newer - round.older));
    let error = deviation(&gains).unwrap_or_default() / (rounds.len() as f64).sqrt();
    let ms = Pair { older: mean_of(Side::Older), newer: mean_of(Side::Newer) };
    Time { ms, margin_ms: error * t_quantile(0.05, rounds.len()) }
}

/// The t statistic of the rounds' relative differences. A round on a slowed machine weighs no more than another.
fn score(rounds: &[Pair<f64>], sample_ms: f64) -> f64 {
    let sums = Vec::from_iter(rounds.iter().map(|round| round.older + round.newer));
    let relative = |(round, sum): (&Pair<f64>, &f64)| if *sum > 0.0 { (round.newer - round.older) / sum } else { 0.0 };
    let differences = Vec::from_iter(rounds.iter().zip(&sums).map(relative));
    // Rounds that happen to agree cannot be surer than the number of their samples allows.
    let counting_noise = (sample_ms / mean(&sums).unwrap_or_default()).sqrt();
    let noise = deviation(&differences).unwrap_or(f64::INFINITY).max(counting_noise).max(f64::EPSILON);
    mean(&differences).unwrap_or_default() / noise * (rounds.len() as f64).sqrt()
}

#[cfg(test)]
mod tests {
    use super::super::stacks::Frame;
    use super::*;
    use crate::stats::{exponential, normal};

    /// Each stack with its time. A frame `?` has no symbol.
    type Program<'a> = &'a [(&'a str, f64)];

    /// One run on a machine whose speed varies by a tenth, with a sample each millisecond.
    fn run(program: Program<'_>, random: &mut fastrand::Rng) -> Profile {
        let slowness = (0.1 * normal(random)).exp();
        let mut profile = Profile { sample_ms: 1.0, ..Profile::default() };
        for (stack, ms) in program {
            let frames =
                Vec::from_iter(stack.split(';').map(|name| Frame::new((name != "?").then_some(name), "/main")));
            let mut left = ms * slowness - exponential(random);
            let mut samples = 0.0;
            while left > 0.0 {
                samples += 1.0;
                left -= exponential(random);
            }
            profile.add(frames, samples);
        }
        profile
    }

    fn ranked(older: Program<'_>, newer: Program<'_>, seed: u64) -> Ranking {
        let random = &mut fastrand::Rng::with_seed(seed);
        let rounds = Vec::from_iter((0..8).map(|_| Pair { older: run(older, random), newer: run(newer, random) }));
        let symbols = Pair { older, newer }.map(|program| {
            let names = program.iter().flat_map(|(stack, _)| stack.split(';'));
            Symbols::read(&String::from_iter(names.map(|name| format!("0 T {name}\n"))))
        });
        rank(&rounds, &symbols, false)
    }

    fn listed(ranking: &Ranking) -> Vec<(&str, &str)> {
        ranking.entries.iter().map(|entry| (entry.name.as_str(), entry.remark.as_deref().unwrap_or_default())).collect()
    }

    #[test]
    fn equal_builds_list_a_function_less_than_once_in_fifty_tries() {
        let names =
            Vec::from_iter((1..=20).map(|number| (format!("main;f{number}"), 300.0 / f64::from(number * number))));
        let program = Vec::from_iter(names.iter().map(|(name, ms)| (name.as_str(), *ms)));
        let alarms = (0..300).filter(|seed| !ranked(&program, &program, *seed).entries.is_empty()).count();
        assert!(alarms < 6, "{alarms}");
    }

    #[test]
    fn gains_and_losses_are_listed_by_size_with_the_caller_that_changed() {
        let older =
            [("main;dot", 500.0), ("main;load;copy", 40.0), ("main;eval;std::fill;copy", 10.0), ("main;add", 90.0)];
        let newer =
            [("main;dot", 500.0), ("main;load;copy", 40.0), ("main;eval;std::fill;copy", 590.0), ("main;add", 9.0)];
        let ranking = ranked(&older, &newer, 1);
        assert_eq!(listed(&ranking), [("copy", ""), ("add", "")]);
        assert_eq!(ranking.entries[0].caller.as_deref(), Some("eval"));
        assert!(matches!(shares(&ranking)[..], [Some(0.999..=1.0), None]), "{ranking:?}");
    }

    fn shares(ranking: &Ranking) -> Vec<Option<f64>> {
        ranking.entries.iter().map(|entry| ranking.share(entry.time)).collect()
    }

    #[test]
    fn changes_that_mostly_cancel_are_no_shares_of_what_is_left() {
        let mut ranking = ranked(&[("a", 100.0), ("b", 900.0)], &[("a", 900.0), ("b", 100.0)], 1);
        for newer in [950.0, 1050.0] {
            ranking.total = Time { ms: Pair { older: 1000.0, newer }, margin_ms: 1.0 };
            assert_eq!(shares(&ranking), [None, None]);
        }
    }

    #[test]
    fn renaming_inlining_or_stripping_alone_lists_nothing() {
        let older = [("main;eval;dot", 500.0), ("main;eval", 50.0), ("main;pick", 200.0)];
        let renamed = [("main;decode;product", 500.0), ("main;decode", 50.0), ("main;pick", 200.0)];
        let inlined = [("main;eval", 550.0), ("main;pick", 200.0)];
        for newer in [&renamed[..], &inlined, &[("?", 750.0)]] {
            assert_eq!(listed(&ranked(&older, newer, 1)), []);
            assert_eq!(listed(&ranked(newer, &older, 1)), []);
        }
    }

    #[test]
    fn a_function_that_was_renamed_and_slowed_is_listed_once() {
        let ranking = ranked(&[("main;vec_dot_q4", 200.0)], &[("main;vec_dot_q4_0", 800.0), ("main;sort", 100.0)], 1);
        let expected = [("vec_dot_q4_0", "in place of vec_dot_q4"), ("sort", "new, or no longer inlined")];
        assert_eq!(listed(&ranking), expected);
    }
}
