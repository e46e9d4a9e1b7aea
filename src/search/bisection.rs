//! The bisection of a figure: find every step between two commits, and accuse only what holds up.

use std::collections::BTreeMap;

use super::actions::{Action, CHANCE_TO_TEST};
use super::candidates::{Candidates, Node};
use super::confirm::{self, Outcome, Suspect};
use super::ends::{self, Ends};
use super::estimate::Estimate;
use super::input::BisectInput;
use super::machine::{DuelTraits, Halt, Search};
use super::model::{Evidence, GapEvidence};
use super::noise::Noise;
use super::pair::{Binary, Pair, Span};
use super::readings::{Method, Readings};
use super::result::{OpenRange, OpenReason, SearchResult};
use super::tester::PairTester;
use super::view::{self, Gap, View};

/// Finds the steps of a figure. It asks for builds, runs and duels.
pub fn bisect(input: BisectInput) -> Search<SearchResult> {
    Search::new(|mailbox| async move {
        let range = input.whole_range();
        let tester = PairTester::new(mailbox, input.min_effect, input.seed);
        let mut bisection = Bisection {
            readings: Readings::new(tester, range.good.into()),
            candidates: Candidates::new(&input),
            input,
            range,
            traits: DuelTraits::default(),
            have_ends_passed: false,
            may_build: true,
            tests: BTreeMap::new(),
            failed_tests: 0,
            settled: Vec::new(),
            noise: None,
            largest_step: 0.0,
            result: SearchResult::default(),
        };
        if let Err(halt) = bisection.search().await {
            bisection.result.open.push(OpenRange::unchecked(range, halt));
        }
        bisection.conclude().await
    })
}

/// The latest confirming test of a pair.
#[derive(Clone, Copy)]
pub struct Tested {
    pub outcome: Outcome,
    pub estimate: Estimate,
    /// The step that the readings make of its gap.
    expected: Estimate,
}

/// Whether the search goes on after an action.
#[derive(PartialEq, Eq)]
pub enum Progress {
    GoesOn,
    Ended,
}

/// A search in progress. `actions.rs` chooses what it does next, and `closing.rs` says what it has found.
pub struct Bisection {
    pub input: BisectInput,
    pub range: Span,
    pub readings: Readings,
    pub candidates: Candidates,
    pub traits: DuelTraits,
    pub have_ends_passed: bool,
    /// No build has been refused.
    pub may_build: bool,
    pub tests: BTreeMap<Pair, Tested>,
    pub failed_tests: usize,
    /// The stretches that are dealt with, in whatever way.
    pub settled: Vec<Span>,
    /// The noise of a duel, as it was last seen.
    pub noise: Option<Noise>,
    largest_step: f64,
    pub result: SearchResult,
}

impl Bisection {
    /// It fails only if the ends cannot be compared.
    async fn search(&mut self) -> Result<(), Halt> {
        let mailbox = self.readings.tester.mailbox.clone();
        mailbox.show("checking the ends", self.range, None);
        self.candidates.build(&mailbox, self.range.good).await?;
        self.candidates.build(&mailbox, self.range.bad).await?;
        self.result.identical = self.candidates.nodes(self.range).len() == 1;
        if self.result.identical {
            return Ok(());
        }
        let ends = ends::open(&mut self.readings, &self.input).await?;
        if ends == Ends::Alike {
            return Ok(());
        }
        self.have_ends_passed = ends == Ends::Differ;
        self.traits = mailbox.describe(self.range.ends()).await?;
        loop {
            match self.advance().await {
                Ok(Progress::GoesOn) => {}
                Ok(Progress::Ended) => return Ok(()),
                Err(Halt::Broken(end)) if self.range.has_end(end.commit) => return Err(Halt::Broken(end)),
                Err(Halt::Broken(binary)) => self.candidates.mark_broken(binary.commit),
                Err(Halt::Stopped) => {
                    self.stop();
                    return Ok(());
                }
            }
        }
    }

    /// Fits the model to all that is known.
    pub fn look(&self) -> Option<View> {
        let is_read = |node: &Node| self.readings.has_any(node.representative.into());
        let nodes: Vec<Node> = self.candidates.nodes(self.range).iter().copied().filter(is_read).collect();
        if nodes.len() < 2 {
            return None;
        }
        let binaries: Vec<Binary> = nodes.iter().map(|node| node.representative.into()).collect();
        let (builds, noise) = self.readings.summaries(&binaries);
        let gap = |(span, across): (Span, Pair)| {
            let tested = self.tests.get(&across);
            let test = tested.filter(|_| !self.readings.include(across)).map(|test| (test.estimate, test.expected));
            // A step that has held up outweighs whatever made its commit look unlikely.
            let has_held = tested.is_some_and(|tested| tested.outcome == Outcome::Holds);
            let least_share = if has_held { 1.0 / self.range.suspects() as f64 } else { 0.0 };
            let share = self.candidates.weight(span) / self.candidates.weight(self.range);
            GapEvidence { share: share.max(least_share), commits: span.suspects(), test }
        };
        let gaps = nodes.windows(2).map(view::between).map(gap).collect();
        // A run alone has its build's own layout.
        let has_layout = !self.traits.ignore_layout && (self.readings.are_alone() || !self.traits.vary_layouts);
        View::new(
            &nodes,
            Evidence { builds, gaps, noise, has_layout, largest_step: self.largest_step },
            &self.input,
            &self.settled,
        )
    }

    async fn advance(&mut self) -> Result<Progress, Halt> {
        let mut binaries = self.candidates.nodes(self.range).iter().map(|node| Binary::from(node.representative));
        if let Some(unread) = binaries.find(|binary| !self.readings.has_any(*binary)) {
            self.readings.read(unread).await?;
            return Ok(Progress::GoesOn);
        }
        let Some(view) = self.look() else { return self.finish(None).await };
        if self.learn_from(&view) {
            return Ok(Progress::GoesOn);
        }
        let Some(lead) = self.lead(&view) else { return self.finish(Some(&view)).await };
        self.show(&view, &lead);
        match self.choose(&view, &lead) {
            Action::Read(place) => {
                for _ in 0..view.batch(&lead, place) {
                    self.readings.read(view.binaries[place]).await?;
                }
            }
            Action::Split(span) => {
                let commit = self.candidates.next_to_build(span).ok_or(Halt::Stopped)?;
                // After a refused build there may still be runs.
                let built = self.candidates.build(&self.readings.tester.mailbox, commit).await;
                self.may_build = built != Err(Halt::Stopped);
            }
            Action::Test => self.test(&view, &lead).await?,
            Action::Name => return Ok(self.name(&view, &lead)),
            Action::LeaveOpen(reason) => self.leave_open(&view, &lead, reason),
            Action::TurnToDuels => return self.turn_to_duels().await,
        }
        Ok(Progress::GoesOn)
    }

    /// Later readings may take back what earlier ones showed. Returns whether a culprit was cleared.
    fn learn_from(&mut self, view: &View) -> bool {
        self.noise = Some(view.noise_of_a_duel(self.readings.are_alone()));
        let likely = view.gaps.iter().filter(|gap| gap.step.chance > 0.3);
        self.largest_step = likely.map(|gap| gap.step.size.abs()).fold(0.0, f64::max);
        let culprits = self.result.culprits.len();
        for gap in &view.gaps {
            if let Some(tested) = self.tests.get_mut(&gap.across).filter(|_| gap.step.chance > 0.01) {
                tested.expected = view.estimate(gap, self.readings.are_alone());
            }
            if gap.step.chance < CHANCE_TO_TEST && self.result.culprits.iter().any(|culprit| culprit.gap == gap.span) {
                self.result.culprits.retain(|culprit| culprit.gap != gap.span);
                self.settled.retain(|span| *span != gap.span);
            }
        }
        self.result.culprits.len() < culprits
    }

    fn show(&self, view: &View, lead: &Gap) {
        let mailbox = &self.readings.tester.mailbox;
        let phase = if self.settled.is_empty() { "narrowing" } else { "looking for another step" };
        mailbox.show(phase, lead.span, Some(lead.step.chance));
        mailbox.show_estimate(lead.step.size);
        mailbox.show_effort(view.effort(lead, self.readings.runs_for_each()));
    }

    /// The step is not as plain as it seemed. From now on only duels count, and the ends must pass their test.
    pub async fn turn_to_duels(&mut self) -> Result<Progress, Halt> {
        if self.readings.are_alone() {
            self.readings.method = Method::Duel;
            self.result.open.retain(|open| matches!(open.reason, OpenReason::Rounding(_)));
            let named = self.result.culprits.iter().map(|culprit| culprit.gap);
            self.settled = named.chain(self.result.open.iter().map(|open| open.range)).collect();
        }
        if !self.have_ends_passed && self.result.culprits.is_empty() {
            self.readings.tester.mailbox.show("checking the ends", self.range, None);
            if !ends::differ(&mut self.readings, &self.input).await? {
                self.result.open.clear();
                return Ok(Progress::Ended);
            }
        }
        self.have_ends_passed = true;
        Ok(Progress::GoesOn)
    }

    async fn test(&mut self, view: &View, lead: &Gap) -> Result<(), Halt> {
        let expected = view.estimate(lead, self.readings.are_alone());
        let suspect = Suspect { pair: lead.across, size: expected.size, noise: self.noise, tests: self.input.tests };
        let (outcome, estimate) = confirm::test(&mut self.readings.tester, suspect).await?;
        let earlier = self.tests.insert(lead.across, Tested { outcome, estimate, expected });
        if outcome == Outcome::Fails {
            self.failed_tests += 1;
            // It has had its second chance.
            self.settled.extend(earlier.map(|_| lead.span));
        }
        Ok(())
    }
}
