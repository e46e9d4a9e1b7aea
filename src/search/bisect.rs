//! The bisection of a figure: find the steps between two commits, and account for the whole difference.

use super::belief::Belief;
use super::candidates::Candidates;
use super::input::{BisectInput, Direction};
use super::machine::{Halt, Search};
use super::pair::Span;
use super::range::{RangeOutcome, RangeSearch};
use super::result::{OpenRange, OpenReason, SearchResult};
use super::tester::{FailsBy, Odds, PairTester};
use crate::stats::sorted;

/// Do the given ends really differ?
const FIRST_GATE: Odds = Odds { to_pass: 100.0, to_fail: 100.0, fails_by: FailsBy::BetAndTails };
/// Does a part that was seen to differ really do so?
const PART_GATE: Odds = Odds { to_pass: 100.0, to_fail: 100.0, fails_by: FailsBy::Bet };
/// Is there another step beside the one that was found?
const LATER_GATE: Odds = Odds { to_pass: 100.0, to_fail: 5.0, fails_by: FailsBy::Estimate };
/// So many duels of the ends come before any test, and give a first idea of the noise.
const PLAIN_DUELS: usize = 4;

/// Finds the steps of a figure, and accuses only what holds up. It asks for builds, warm-ups and duels.
pub fn bisect(input: BisectInput) -> Search<SearchResult> {
    Search::new(|mailbox| async move {
        let mut bisection = Bisection {
            tester: PairTester::new(mailbox, input.min_effect, input.seed),
            candidates: Candidates::new(&input),
            direction: input.direction,
            first_gate: Odds { to_pass: FIRST_GATE.to_pass * input.tests as f64, ..FIRST_GATE },
            result: SearchResult::default(),
            splits: 0,
        };
        if let Some(noise) = &input.known_noise {
            bisection.tester.noise = noise.clone();
        }
        let range = input.whole_range();
        if let Err(halt) = bisection.search(range, input.is_follow_up).await {
            bisection.result.open.push(OpenRange::unchecked(range, halt));
        }
        bisection.conclude(range)
    })
}

struct Bisection {
    tester: PairTester,
    candidates: Candidates,
    direction: Direction,
    first_gate: Odds,
    result: SearchResult,
    /// How often a range was seen to hold a change in each of two parts.
    splits: usize,
}

impl Bisection {
    fn conclude(mut self, range: Span) -> SearchResult {
        self.result.ends = self.tester.estimate(range.ends());
        self.result.pairs =
            self.tester.pairs.iter().map(|(pair, duels)| (Span::between(*pair), duels.estimate())).collect();
        self.result.culprits.sort_by_key(|culprit| culprit.gap);
        self.result.open.sort_by_key(|open| open.range);
        self.result.noise = Some(self.tester.noise);
        self.result
    }

    fn leave_open(&mut self, range: Span, reason: OpenReason) {
        self.result.open.push(OpenRange { range, reason });
    }

    /// Searches the whole range. It fails only if the ends cannot be compared.
    async fn search(&mut self, range: Span, is_follow_up: bool) -> Result<(), Halt> {
        self.tester.mailbox.show("checking the ends", range, None);
        self.candidates.build(&self.tester.mailbox, range.good).await?;
        self.candidates.build(&self.tester.mailbox, range.bad).await?;
        self.result.identical = self.candidates.nodes(range).len() == 1;
        if self.result.identical {
            return Ok(());
        }
        let is_quick = is_follow_up && self.tester.noise.is_known();
        let plain = if is_quick { None } else { self.plain_sign(range).await? };
        let sign = match plain {
            Some(sign) => Some(sign),
            None if is_follow_up => self.gate(range, LATER_GATE).await?,
            None => self.gate(range, self.first_gate).await?,
        };
        let Some(sign) = sign else { return Ok(()) };
        self.explain(range, sign).await;
        // Without a culprit, the verdict rests on the ends' difference, which must then pass its test after all.
        let has_broken_end = self.result.open.iter().any(|open| matches!(open.reason, OpenReason::BrokenEnd(_)));
        let needs_test = plain.is_some() && self.result.culprits.is_empty() && !has_broken_end;
        if needs_test && self.gate(range, self.first_gate).await == Ok(None) {
            self.result.open.clear();
        } else {
            self.report_remainder(range, sign);
        }
        Ok(())
    }

    /// The sign of a difference that towers over the noise in the first few duels. It proves
    /// nothing, but the search may as well start, since a culprit has its own test to pass.
    async fn plain_sign(&mut self, range: Span) -> Result<Option<f64>, Halt> {
        while self.tester.results(range.ends()).len() < PLAIN_DUELS {
            self.tester.duel(range.ends()).await?;
        }
        let results = sorted(self.tester.results(range.ends()).iter().copied());
        let (lowest, highest) = (results[0], results[results.len() - 1]);
        let towers = |sign: &f64| {
            let least = (sign * lowest).min(sign * highest);
            least > 1.5 * self.tester.min_effect && highest - lowest < least
        };
        Ok(self.direction.signs().iter().copied().find(towers))
    }

    async fn gate(&mut self, range: Span, odds: Odds) -> Result<Option<f64>, Halt> {
        let sign = self.tester.test(range.ends(), self.tester.min_effect, self.direction.signs(), odds).await?;
        Ok(if self.tester.is_too_small(range.ends()) { None } else { sign })
    }

    /// Searches a part of the history that may or may not hold a further step.
    async fn examine(&mut self, range: Span, odds: Odds) {
        if range.suspects() == 0 {
            return;
        }
        self.tester.mailbox.show("looking for another step", range, None);
        match self.gate(range, odds).await {
            Ok(Some(sign)) => Box::pin(self.explain(range, sign)).await,
            Ok(None) => {}
            Err(halt) => self.result.open.push(OpenRange::unchecked(range, halt)),
        }
    }

    /// Accounts for the difference between the ends of `range`.
    async fn explain(&mut self, range: Span, sign: f64) {
        match RangeSearch::new(&mut self.tester, &mut self.candidates, range, sign).run().await {
            RangeOutcome::Culprit(culprit) => {
                let duelled = culprit.duelled;
                self.tester.learn_noise_beside(duelled);
                let odds = self.odds_beside(range, duelled);
                self.result.culprits.push(culprit);
                self.examine(Span { good: range.good, bad: duelled.good }, odds).await;
                self.examine(Span { good: duelled.bad, bad: range.bad }, odds).await;
            }
            RangeOutcome::Split(cut) => self.explain_in_parts(range, cut, sign).await,
            RangeOutcome::Open(open) => self.result.open.push(open),
            RangeOutcome::TooSmall => {}
        }
    }

    /// The gate for each side of a `culprit` in `range`. If that explains the ends well, less is left to be shown.
    fn odds_beside(&self, range: Span, culprit: Span) -> Odds {
        let (Some(ends), Some(step)) = (self.tester.estimate(range.ends()), self.tester.estimate(culprit.ends()))
        else {
            return LATER_GATE;
        };
        let effect = self.tester.min_effect;
        let rest = self.direction.signs().iter().map(|sign| sign * (ends.size - step.size)).fold(f64::MIN, f64::max);
        let evidence_for_nothing = effect * (effect - 2.0 * rest) / (2.0 * (ends.variance + step.variance));
        Odds { to_fail: (LATER_GATE.to_fail / evidence_for_nothing.exp()).clamp(1.0, LATER_GATE.to_fail), ..LATER_GATE }
    }

    async fn explain_in_parts(&mut self, range: Span, cut: usize, sign: f64) {
        let culprits_before = self.result.culprits.len();
        let open_before = self.result.open.len();
        let splits_before = self.splits;
        self.splits += 1;
        let parts = [Span { good: range.good, bad: cut }, Span { good: cut, bad: range.bad }];
        for part in parts {
            self.examine(part, PART_GATE).await;
        }
        let open = &self.result.open[open_before..];
        let has_own_reason = |open: &OpenRange| matches!(open.reason, OpenReason::Layout(_) | OpenReason::BrokenEnd(_));
        if self.result.culprits.len() > culprits_before || open.iter().any(has_own_reason) {
            return;
        }
        let rises = |part: &Span| {
            self.tester.estimate(part.ends()).is_some_and(|estimate| estimate.signed(sign).interval().low > 0.0)
        };
        let count = |reason: OpenReason| open.iter().filter(|open| open.reason == reason).count();
        let is_finished = count(OpenReason::Slope) + count(OpenReason::Unconfirmed) == open.len();
        let has_slope = count(OpenReason::Slope) > 0;
        let has_only_small_steps = open.is_empty() || (is_finished && has_slope);
        // Two parts may be two steps. Three are taken for a slope, unless the search stopped before it knew any.
        let is_slope = (self.splits >= splits_before + 2 && (is_finished || has_slope))
            || (has_only_small_steps && parts.iter().all(rises))
            || Belief::new(&self.tester, &self.candidates, range, sign).is_some_and(|belief| belief.is_spread());
        if is_slope {
            self.result.open.truncate(open_before);
            self.leave_open(range, OpenReason::Slope);
        } else if open.is_empty() {
            self.leave_open(range, OpenReason::Unconfirmed);
        }
    }

    /// Leaves the range open if its ends differ by clearly more than the culprits add up to.
    fn report_remainder(&mut self, range: Span, sign: f64) {
        let Some(mut rest) = self.tester.estimate(range.ends()) else { return };
        for step in self.result.culprits.iter().filter_map(|culprit| culprit.estimate) {
            rest.size -= step.size;
            rest.variance += step.variance;
        }
        let rest = rest.signed(sign);
        let min_effect = self.tester.min_effect;
        if self.result.open.is_empty() && rest.size >= min_effect && rest.size - 3.0 * rest.error() > min_effect / 2.0 {
            self.leave_open(range, OpenReason::Unexplained);
        }
    }
}
