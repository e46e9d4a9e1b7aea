//! Judges two binaries against each other. The older is commit 0 and the newer is commit 1.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::bet::{self, Odds, Test};
use super::confirm::DUELS_FOR_DIGITS;
use super::estimate::Estimate;
use super::input::PairInput;
use super::machine::{Halt, Search};
use super::pair::{Binary, Pair, Side, Span};
use super::result::{PairResult, PairVerdict};
use super::scale::Scale;
use super::tester::PairTester;

const PAIR: Pair = Pair { older: Binary { commit: 0 }, newer: Binary { commit: 1 } };
/// `git bisect` cannot take an answer back, so each must be far surer than one of our own.
const CHECK_ODDS: f64 = 1000.0;
/// A test errs as often as its odds allow, so one that is to stay below them in any batch needs more.
const CHECK_ODDS_TO_ACCUSE: f64 = 4.0 * CHECK_ODDS;
/// These are the odds of each end of a 95% interval.
const COMPARE_ODDS: f64 = 40.0;
/// After this many rounds, bets decide about as soon as Student's test, and they assume nothing.
const MOST_LOOKS: usize = 12;
/// Identical code needs no test, only figures to show.
const DUELS_TO_SHOW: usize = 4;
/// A verdict waits while one side's share of crashed runs is higher by this much.
const CRASH_EXCESS: f64 = 0.05;
/// It waits for so many duels at most, which show one crash in ten against none.
const MOST_DUELS_FOR_CRASHES: usize = 200;

/// Duels until the interval shows a change or rules one out, or one side is shown to crash more.
pub fn compare(input: PairInput) -> Search<PairResult> {
    start(input, async move |tester, is_identical| {
        if is_identical {
            while tester.results(PAIR).len() < DUELS_TO_SHOW {
                tester.duel(PAIR).await?;
            }
            return Ok(PairVerdict::Identical);
        }
        let odds = COMPARE_ODDS * input.cells as f64;
        loop {
            tester.round(PAIR).await?;
            if crashes_more(tester, Side::Newer, odds) {
                return Ok(PairVerdict::CrashesMore(Side::Newer));
            }
            // Either kind of regression outweighs an improvement of the other kind.
            let mut verdict = judge_figures(tester, input);
            if verdict.is_none() && tester.mailbox.describe(PAIR).await?.repeat_measurements {
                verdict = Estimate::of(tester.duels(PAIR), input.min_effect)
                    .and_then(|estimate| judge_plain_step(estimate, input));
            }
            match verdict {
                Some(PairVerdict::Worse | PairVerdict::Better) if waits_for_digits(tester)? => {}
                None => {}
                Some(PairVerdict::Worse) => return Ok(PairVerdict::Worse),
                Some(_) if crashes_more(tester, Side::Older, odds) => return Ok(PairVerdict::CrashesMore(Side::Older)),
                Some(_) if may_crash_more(tester, Side::Older) || may_crash_more(tester, Side::Newer) => {}
                Some(verdict) => return Ok(verdict),
            }
        }
    })
}

/// The bets decide, and the interval that is shown must bear them out.
fn judge_figures(tester: &PairTester, PairInput { min_effect, cells, .. }: PairInput) -> Option<PairVerdict> {
    let estimate = Estimate::of(tester.duels(PAIR), min_effect)?;
    tester.mailbox.show_estimate(estimate.size);
    let is_above = |sign: f64, level: f64| {
        let scale = || {
            let mut scale = Scale::new(min_effect);
            for size in [1.0, -1.0].into_iter().filter_map(|sign| tester.tails(PAIR, sign).slow_runs()) {
                scale.widen(size);
            }
            scale
        };
        sign * estimate.size - estimate.margin() > level
            && bet::is_above(tester.results(PAIR), sign, level, COMPARE_ODDS * cells as f64, scale(), min_effect)
    };
    // A small difference that is certain may still be layout, or too small to matter.
    let is_beyond = |sign: f64| sign * estimate.size >= min_effect / 2.0 && is_above(sign, min_effect / 5.0);
    let is_clear = |sign: f64| tester.tails(PAIR, sign).rule_out_slow_runs(CHECK_ODDS);
    if is_above(1.0, -0.99 * min_effect) && is_above(-1.0, -0.99 * min_effect) {
        (is_clear(1.0) && is_clear(-1.0)).then_some(PairVerdict::NoChange)
    } else if is_beyond(1.0) {
        Some(PairVerdict::Worse)
    } else if is_beyond(-1.0) {
        Some(PairVerdict::Better)
    } else {
        None
    }
}

/// Bets need a dozen duels whatever these show. Where loading makes each dear, a plain step is called sooner.
///
/// It is asked after every round, so each look gets half of the chance of error that the one before had.
fn judge_plain_step(estimate: Estimate, PairInput { min_effect, cells, .. }: PairInput) -> Option<PairVerdict> {
    let looks = (estimate.duels / 2).checked_sub(1).filter(|looks| (1..=MOST_LOOKS).contains(looks))?;
    let chance = 0.5f64.powi(looks as i32) / (COMPARE_ODDS * cells as f64);
    // Runs with two speeds give the same result in a quarter of their duels, and that must not pass for certainty.
    if chance < 0.25f64.powi(estimate.duels as i32) {
        return None;
    }
    let excess = (estimate.size.abs() - min_effect) / estimate.error();
    let is_plain = StudentsT::new(0.0, 1.0, estimate.freedom).ok()?.sf(excess) < chance;
    is_plain.then_some(if estimate.size > 0.0 { PairVerdict::Worse } else { PairVerdict::Better })
}

/// Asks only whether the newer is worse, by its figures or by crashing more.
pub fn check(input: PairInput) -> Search<PairResult> {
    let to_pass = CHECK_ODDS_TO_ACCUSE * input.cells as f64;
    let odds = Odds { to_pass, to_fail: CHECK_ODDS };
    start(input, async move |tester, is_identical| {
        if is_identical {
            return Ok(PairVerdict::Identical);
        }
        let mut test = Test::new(1.0, odds);
        let mut are_figures_good = false;
        while !are_figures_good || may_crash_more(tester, Side::Newer) {
            let round = tester.round(PAIR).await?;
            if crashes_more(tester, Side::Newer, CHECK_ODDS * input.cells as f64) {
                return Ok(PairVerdict::CrashesMore(Side::Newer));
            }
            match test.settle(tester, PAIR, round) {
                Some(true) if waits_for_digits(tester)? => {}
                Some(true) => return Ok(PairVerdict::Worse),
                Some(false) => are_figures_good = true,
                None => {}
            }
        }
        Ok(PairVerdict::NoChange)
    })
}

/// Makes so many duels, or fewer if they give the size well, and judges nothing.
/// It ends as `Stopped`, unless a side is broken.
pub fn sample_pair(input: PairInput, duels: usize) -> Search<PairResult> {
    let is_tight = move |estimate: Estimate| {
        estimate.duels >= DUELS_TO_SHOW
            && estimate.duels.is_multiple_of(2)
            && 2.0 * estimate.margin() < input.min_effect.max(estimate.size.abs() / 2.0)
    };
    start(input, async move |tester, _| {
        // A bisection that follows then asks for the same duels.
        tester.open_with_newer(PAIR);
        while tester.made(PAIR) < duels && !tester.rough_estimate(PAIR).is_some_and(is_tight) {
            tester.duel(PAIR).await?;
        }
        Ok(PairVerdict::Stopped)
    })
}

/// Whether only noise can yet show that a difference is more than rounding. If none comes, the comparison stops.
fn waits_for_digits(tester: &PairTester) -> Result<bool, Halt> {
    let may_be_rounding = may_be_rounding(tester);
    if may_be_rounding && tester.results(PAIR).len() >= DUELS_FOR_DIGITS {
        Err(Halt::Stopped)
    } else {
        Ok(may_be_rounding)
    }
}

fn may_be_rounding(tester: &PairTester) -> bool {
    Estimate::of(tester.duels(PAIR), tester.min_effect).is_some_and(|estimate| estimate.may_be_rounding())
}

fn crashes_more(tester: &PairTester, side: Side, odds: f64) -> bool {
    let runs = tester.tallies(PAIR);
    runs[side].odds_of_failing_more(runs[side.other()]) >= odds
}

fn may_crash_more(tester: &PairTester, side: Side) -> bool {
    let runs = tester.tallies(PAIR);
    runs[side].rate() - runs[side.other()].rate() >= CRASH_EXCESS && tester.results(PAIR).len() < MOST_DUELS_FOR_CRASHES
}

/// Builds both sides, and tells `judge` whether they are identical code.
fn start(
    input: PairInput,
    judge: impl AsyncFnOnce(&mut PairTester, bool) -> Result<PairVerdict, Halt> + 'static,
) -> Search<PairResult> {
    Search::new(|mailbox| async move {
        mailbox.show("comparing", Span::between(PAIR), None);
        let mut tester = PairTester::new(mailbox, input.min_effect, input.seed);
        let judged = match tester.build_both(PAIR).await {
            Ok(is_identical) => judge(&mut tester, is_identical).await,
            Err(halt) => Err(halt),
        };
        if let Some(estimate) = Estimate::of(tester.duels(PAIR), input.min_effect) {
            tester.mailbox.keep(PAIR, estimate).await;
        }
        let runs = tester.tallies(PAIR);
        let verdict = match judged {
            Ok(verdict) => verdict,
            Err(Halt::Stopped) => PairVerdict::Stopped,
            Err(Halt::Broken(binary)) => {
                let side = if binary == PAIR.older { Side::Older } else { Side::Newer };
                let has_run = runs[side].passes() > 0;
                if side == Side::Newer && has_run && crashes_more(&tester, side, CHECK_ODDS * input.cells as f64) {
                    PairVerdict::CrashesMore(side)
                } else {
                    PairVerdict::Broken(side)
                }
            }
        };
        let has_waited = verdict == PairVerdict::Stopped && tester.results(PAIR).len() >= DUELS_FOR_DIGITS;
        PairResult { verdict, may_be_rounding: has_waited && may_be_rounding(&tester), runs }
    })
}
