//! The bisection of a failure, which may strike in only some of the runs.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::candidates::{Candidates, GapChances};
use super::input::{BisectInput, Direction};
use super::machine::{Answer, Failure, Halt, Mailbox, Search, Step};
use super::pair::{Pair, Side, Span};
use super::result::{Culprit, OpenRange, OpenReason, SearchResult};
use super::tally::Tally;

/// A commit that fails 3 runs in 10 passes so many in a row less than once in 1,000.
const PASSES_TO_CLEAR: usize = 20;
/// The odds at which one end is taken to fail more than the other. The confirmation guards the verdict.
const GATE_ODDS: f64 = 20.0;
const CONFIRMATION_ODDS: f64 = 200.0;
/// Failures cost more than passes, so the side that should pass gets so many trials for each of the other's.
const SOUND_TRIALS: usize = 3;
/// A test gives up after so many trials of the side that should fail.
const MOST_FAULTY_TRIALS: usize = 100;
/// Both ends fail if the better one has failed so often.
const FAILURES_OF_BETTER_END: usize = 12;
/// A commit that has only ever failed, so many times, is taken to do so always.
const TRIES: usize = 3;
const MOST_FAILED_CONFIRMATIONS: usize = 5;
const CHANCE_TO_NARROW: f64 = 0.97;

/// Finds the commit from which runs fail more often, or less often for [`Direction::Better`].
///
/// It asks only for trials. If it finds nothing and leaves nothing open, then either
/// no trial of the ends failed, or the wrong end fails more: `end_trials` tells which.
pub fn bisect_failure(input: BisectInput) -> Search<SearchResult> {
    Search::new(|mailbox| async move {
        let range = input.whole_range();
        let mut search = FailureSearch {
            mailbox,
            range,
            candidates: Candidates::new(&input),
            tallies: BTreeMap::new(),
            sought: BTreeSet::new(),
            order: fastrand::Rng::with_seed(input.seed),
            result: SearchResult::default(),
        };
        match (search.failing_end().await, input.direction) {
            (Ok(None), _) | (Ok(Some(Side::Older)), Direction::Worse) | (Ok(Some(Side::Newer)), Direction::Better) => {}
            (Ok(Some(faulty)), _) => search.narrow(faulty).await,
            (Err(halt), _) => search.result.open.push(OpenRange::unchecked(range, halt)),
        }
        search.result.end_trials = Some(search.tallies(range));
        search.result
    })
}

/// A bisection of a failure in progress, with the trials of each commit so far.
struct FailureSearch {
    mailbox: Rc<Mailbox>,
    range: Span,
    candidates: Candidates,
    tallies: BTreeMap<usize, Tally>,
    /// The ways in which the ends have failed.
    sought: BTreeSet<Failure>,
    order: fastrand::Rng,
    result: SearchResult,
}

impl FailureSearch {
    fn tally(&self, commit: usize) -> Tally {
        self.tallies.get(&commit).copied().unwrap_or_default()
    }

    fn tallies(&self, span: Span) -> Pair<Tally> {
        span.ends().map(|end| self.tally(end.commit))
    }

    fn leave_open(&mut self, range: Span, reason: OpenReason) {
        self.result.open.push(OpenRange { range, reason });
    }

    /// Gets one more trial that says something about the failure that is sought.
    async fn trial(&mut self, commit: usize) -> Result<(), Halt> {
        for _ in 0..TRIES {
            let failure = match self.mailbox.ask(Step::Trial(commit.into())).await? {
                Answer::Passed => None,
                Answer::Failed(failure) => Some(failure),
                _ => return Err(Halt::Stopped),
            };
            if self.range.has_end(commit) {
                self.sought.extend(failure);
            }
            match failure {
                Some(other @ (Failure::Build | Failure::Timeout)) if !self.sought.contains(&other) => break,
                Some(other) if !self.sought.contains(&other) => continue,
                _ => {}
            }
            if !self.tallies.contains_key(&commit) {
                // Commits are never taken for twins here, so each gets a code of its own.
                self.candidates.add(commit, commit as u64);
            }
            self.tallies.entry(commit).or_default().count(failure.is_some());
            return Ok(());
        }
        Err(Halt::Broken(commit.into()))
    }

    /// Tries both ends of `span` in a random order, so that a bad spell of the machine's hits either.
    async fn round(&mut self, span: Span, faulty: Side, sound_trials: usize) -> Result<(), Halt> {
        let mut sides = vec![faulty.other(); sound_trials];
        sides.insert(self.order.usize(..=sound_trials), faulty);
        for side in sides {
            self.trial(span.ends()[side].commit).await?;
        }
        Ok(())
    }

    /// The end that fails more often, if one is shown to.
    async fn failing_end(&mut self) -> Result<Option<Side>, Halt> {
        self.mailbox.show("checking the ends", self.range, None);
        loop {
            let ends = self.tallies(self.range);
            let faulty = if ends.older.rate() > ends.newer.rate() { Side::Older } else { Side::Newer };
            let (worse, better) = (ends[faulty], ends[faulty.other()]);
            if worse.odds_of_failing_more(better) >= GATE_ODDS {
                return Ok(Some(faulty));
            }
            if worse.failures == 0 && worse.runs >= PASSES_TO_CLEAR {
                return Ok(None);
            }
            let always_fail = better.passes() == 0 && better.failures >= TRIES;
            if always_fail || better.failures >= FAILURES_OF_BETTER_END || worse.runs >= MOST_FAULTY_TRIALS {
                let reason = if better.failures > 0 { OpenReason::BothEndsFail } else { OpenReason::Unconfirmed };
                self.leave_open(self.range, reason);
                return Ok(None);
            }
            let is_lopsided = worse.failures > 0 && better.passes() > 0;
            self.round(self.range, faulty, if is_lopsided { SOUND_TRIALS } else { 1 }).await?;
        }
    }

    /// The chance of each gap, if all commits on its `faulty` side fail at one rate and all others at another.
    fn chances(&self, faulty: Side) -> Option<GapChances> {
        let nodes = self.candidates.nodes(self.range);
        let mut total = Tally::default();
        let mut up_to = Vec::new();
        for node in nodes {
            total = total + self.tally(node.representative);
            up_to.push(total);
        }
        GapChances::new(&self.candidates, nodes, |gap| {
            let sides = Pair { older: up_to[gap], newer: total - up_to[gap] };
            sides[faulty].fit_as_faulty() + sides[faulty.other()].fit_as_sound()
        })
    }

    async fn narrow(&mut self, faulty: Side) {
        let mut confirmed = BTreeSet::new();
        let mut failed_confirmations = 0;
        while failed_confirmations < MOST_FAILED_CONFIRMATIONS
            && let Some(chances) = self.chances(faulty)
        {
            let gap = chances.gap();
            self.mailbox.show("narrowing", gap, Some(chances.chance()));
            let is_confirmed = confirmed.contains(&gap);
            // A long broken stretch may use up the budget, so the step across it is confirmed first.
            let may_build = is_confirmed || !self.candidates.has_many_broken(gap);
            let outcome = if chances.chance() < CHANCE_TO_NARROW
                && !is_confirmed
                && let Some(place) = chances.most_doubtful()
            {
                self.clarify(chances.nodes[place].representative).await
            } else if may_build && let Some(commit) = self.candidates.next_to_build(gap) {
                self.trial(commit).await
            } else if is_confirmed {
                return self.name_culprit(gap);
            } else {
                self.confirm(gap, faulty).await.map(|has_held| {
                    if has_held {
                        confirmed.insert(gap);
                    } else {
                        failed_confirmations += 1;
                    }
                })
            };
            match outcome {
                Ok(()) => {}
                Err(Halt::Broken(end)) if self.range.has_end(end.commit) => {
                    return self.leave_open(self.range, OpenReason::BrokenEnd(end.commit));
                }
                Err(Halt::Broken(binary)) => self.candidates.mark_broken(binary.commit),
                Err(Halt::Stopped) if is_confirmed => return self.name_culprit(gap),
                Err(Halt::Stopped) => return self.leave_open(chances.bounds(), OpenReason::Stopped),
            }
        }
        self.leave_open(self.range, OpenReason::Unconfirmed);
    }

    /// Tries a commit that could lie on either side of the step. Once its own rate
    /// is known, the doubt is about the rates of the others, so one of them is tried too.
    async fn clarify(&mut self, commit: usize) -> Result<(), Halt> {
        self.trial(commit).await?;
        let others = self.candidates.nodes(self.range).iter().map(|node| node.representative);
        if self.tally(commit).runs >= PASSES_TO_CLEAR
            && let Some(least_tried) = others.min_by_key(|other| self.tally(*other).runs)
        {
            self.trial(least_tried).await?;
        }
        Ok(())
    }

    fn name_culprit(&mut self, gap: Span) {
        let trials = Some(self.tallies(gap));
        self.result.culprits.push(Culprit { trials, ..self.candidates.culprit(gap) });
    }

    /// Whether new trials show that the `faulty` end of the gap fails more often than its other end.
    async fn confirm(&mut self, gap: Span, faulty: Side) -> Result<bool, Halt> {
        self.mailbox.show_phase("confirming");
        let before = self.tallies(gap);
        for _ in 0..MOST_FAULTY_TRIALS {
            self.round(gap, faulty, SOUND_TRIALS).await?;
            let now = self.tallies(gap);
            let fresh = |side: Side| now[side] - before[side];
            if fresh(faulty).odds_of_failing_more(fresh(faulty.other())) >= CONFIRMATION_ODDS {
                return Ok(true);
            }
            if self.chances(faulty).is_none_or(|chances| chances.gap() != gap) {
                break;
            }
        }
        Ok(false)
    }
}
