//! Looks at a range as the model sees it, and says what would teach most for its time.

use super::belief::{Belief, GapBelief};
use super::candidates::Node;
use super::effort::Effort;
use super::estimate::{Estimate, TOO_SMALL};
use super::input::BisectInput;
use super::model::Evidence;
use super::noise::{Noise, Summary};
use super::pair::{Binary, Pair, Span};

/// One reading tells at most on which side of the step its build lies.
const MOST_TAUGHT: f64 = std::f64::consts::LN_2;
/// The budget counts builds, so a reading of a new build is taken to cost at least so many of an old one.
const LEAST_COST_OF_A_BUILD: f64 = 6.0;
/// A range that is left open holds its step but for this chance.
const CHANCE_OUTSIDE: f64 = 0.002;
/// A build whose readings may be strays with this chance is worth another, whatever its offset.
const NOTABLE_STRAY_CHANCE: f64 = 0.002;

/// A build is read until the variance of its mean is this share of the offsets', or the second if it is not in doubt.
const DOUBTFUL_READ_UNTIL: f64 = 0.15;
const OTHERS_READ_UNTIL: f64 = 0.5;
/// A reading that bears on less than this share of a gap's doubt is pointless.
const LEAST_SHARE_OF_DOUBT: f64 = 0.2;
/// Offsets lessen what a reading teaches, but it also teaches how large they are.
const WEIGHT_OF_OFFSETS: f64 = 0.5;
/// Readings are taken in batches that teach about so many nats.
const TAUGHT_PER_BATCH: f64 = 0.2;
/// A step is searched while it is within so many standard errors of what was asked for, or fewer beside a culprit.
const FIRST_LEEWAY: f64 = 2.0;
const LATER_LEEWAY: f64 = 0.5;
/// A duel of the confirming test counts as so many readings of each side.
const WORTH_OF_A_TEST: f64 = 0.5;
/// A slope is called at these odds.
const ODDS_OF_A_SLOPE: f64 = 100.0;
/// Where there may be offsets, a step is named once it is so many standard errors of each of its sides.
const ERRORS_PER_STEP: f64 = 4.0;
/// So many builds tell a level from their offsets.
const BUILDS_OF_A_LEVEL: usize = 4;

/// A gap between two neighbouring builds.
#[derive(Clone, Copy, Debug)]
pub struct Gap {
    pub place: usize,
    pub span: Span,
    /// The builds that stand for its two sides.
    pub across: Pair,
    pub step: GapBelief,
    /// The chance that it holds a step that was asked for, and that is not dealt with yet.
    pub wanted: f64,
}

/// A build of which it is not known on which level it lies.
#[derive(Clone, Copy, Debug)]
pub struct Doubt {
    pub place: usize,
    /// What its next reading would teach, as a share of the most that one can.
    pub share: f64,
}

/// The range at one moment.
pub struct View {
    pub binaries: Vec<Binary>,
    pub evidence: Evidence,
    pub belief: Belief,
    pub gaps: Vec<Gap>,
    settled: Vec<bool>,
}

/// The commits between two neighbouring nodes, and the builds that stand for them.
pub fn between(sides: &[Node]) -> (Span, Pair) {
    let across = Span { good: sides[0].representative, bad: sides[1].representative }.ends();
    (Span { good: sides[0].last, bad: sides[1].first }, across)
}

impl View {
    /// The gaps inside `settled` spans are dealt with.
    pub fn new(nodes: &[Node], evidence: Evidence, input: &BisectInput, settled: &[Span]) -> Option<Self> {
        let belief = Belief::new(&evidence)?;
        let binaries = nodes.iter().map(|node| node.representative.into()).collect();
        let mut view = Self { binaries, evidence, belief, gaps: Vec::new(), settled: Vec::new() };
        for (place, (span, across)) in nodes.windows(2).map(between).enumerate() {
            let step = view.belief.gaps[place];
            let is_settled = settled.iter().any(|settled| settled.good <= span.good && span.bad <= settled.bad);
            let wanted =
                if is_settled { 0.0 } else { step.chance * view.chance_to_matter(place, input, settled.is_empty()) };
            view.gaps.push(Gap { place, span, across, step, wanted });
            view.settled.push(is_settled);
        }
        Some(view)
    }

    /// How much worse the build at `newer` reads than the one at `older`, and the standard error of that.
    fn difference(&self, older: usize, newer: usize) -> (f64, f64) {
        let sides = [older, newer].map(|place| self.evidence.builds[place]);
        let variance: f64 = sides.iter().map(|side| self.evidence.noise.variance / side.count + side.discord).sum();
        (sides[1].mean - sides[0].mean, variance.sqrt())
    }

    /// A step is dropped as too small only once that is clear, so that a close `--min-effect` costs nothing.
    fn chance_to_matter(&self, place: usize, input: &BisectInput, is_first: bool) -> f64 {
        let GapBelief { size, variance, .. } = self.belief.gaps[place];
        let (read, read_error) = self.difference(place, place + 1);
        let leeway = variance.sqrt() * if is_first { FIRST_LEEWAY } else { LATER_LEEWAY };
        let least = (TOO_SMALL * input.min_effect - leeway).max(input.min_effect / 2.0);
        let chance = |sign: &f64| {
            let by_levels = chance_below((sign * size - least) / variance.sqrt());
            by_levels * chance_below((sign * read - TOO_SMALL * input.min_effect) / read_error + 3.0)
        };
        input.direction.signs().iter().map(chance).sum()
    }

    /// How many steps are expected that are still to be dealt with.
    pub fn steps_left(&self) -> f64 {
        self.gaps.iter().map(|gap| gap.wanted).sum()
    }

    pub fn has_likely_step(&self) -> bool {
        self.steps_left() >= 0.5
    }

    /// How much worse the bad end reads than the good one.
    fn whole(&self) -> f64 {
        self.difference(0, self.gaps.len()).0
    }

    /// The likeliest of the gaps that pass `is_eligible`.
    pub fn lead(&self, is_eligible: impl Fn(&Gap) -> bool) -> Option<Gap> {
        self.gaps.iter().copied().filter(|gap| is_eligible(gap)).max_by(|a, b| a.wanted.total_cmp(&b.wanted))
    }

    /// What one reading teaches of a build that may as well lie on either side of the step in `gap`, in nats.
    fn taught_by_reading(&self, gap: &Gap) -> f64 {
        (gap.step.size.powi(2) / (8.0 * self.evidence.noise.variance)).min(MOST_TAUGHT)
    }

    /// The build whose next reading would teach most of the step in `lead`, unless none would teach anything.
    pub fn most_doubtful(&self, lead: &Gap, min_effect: f64) -> Option<Doubt> {
        let doubt = |place: usize| {
            let share = 4.0 * self.belief.doubts[place] / lead.step.size.abs().max(min_effect / 2.0).powi(2);
            let noise = self.evidence.noise.variance / self.evidence.builds[place].count;
            let may_be_stray = self.evidence.builds[place].stray_chance > NOTABLE_STRAY_CHANCE;
            let curable =
                if may_be_stray { 1.0 } else { noise / (noise + WEIGHT_OF_OFFSETS * lead.step.offsets_otherwise) };
            Doubt { place, share: share * curable }
        };
        let readable = self.readable(lead, DOUBTFUL_READ_UNTIL);
        let most = readable.map(doubt).max_by(|a, b| a.share.total_cmp(&b.share));
        most.filter(|most| most.share > LEAST_SHARE_OF_DOUBT * lead.step.chance * (1.0 - lead.step.chance))
    }

    /// The build whose next reading would teach most of how large the offsets are.
    pub fn least_read(&self, lead: &Gap) -> Option<usize> {
        let count = |place: &usize| self.evidence.builds[*place].count;
        self.readable(lead, OTHERS_READ_UNTIL).min_by(|a, b| count(a).total_cmp(&count(b)))
    }

    /// No number of readings averages an offset out. So a build is read until its variance is this `share` of theirs.
    fn readable(&self, lead: &Gap, share: f64) -> impl Iterator<Item = usize> {
        self.stretch_around(lead).filter(move |place| {
            let Summary { count, stray_chance, .. } = self.evidence.builds[*place];
            let is_ruler = stray_chance == 0.0;
            let is_noisy = self.evidence.noise.variance / count > share * lead.step.offsets_otherwise;
            !is_ruler && (is_noisy || stray_chance > NOTABLE_STRAY_CHANCE)
        })
    }

    /// A side of `lead` that has too few readings. Chance and an offset together can make an innocent build look guilty.
    pub fn thin_side(&self, lead: &Gap) -> Option<usize> {
        let tested = self.evidence.gaps[lead.place].test.map_or(0.0, |(test, _)| WORTH_OF_A_TEST * test.duels as f64);
        let is_thin = |place: &usize| {
            let variance = self.evidence.noise.variance / (self.evidence.builds[*place].count + tested);
            self.evidence.has_layout && variance * ERRORS_PER_STEP.powi(2) > lead.step.size.powi(2)
        };
        [lead.place, lead.place + 1].into_iter().find(is_thin)
    }

    /// The gaps on each side of `lead` that has too few builds to show its level, nearest first.
    pub fn gaps_on_thin_sides(&self, lead: &Gap) -> impl Iterator<Item = &Gap> {
        let (first, last) = self.stretch_around(lead).into_inner();
        let [before, after] = [first..lead.place, lead.place + 1..last]
            .map(|places| if places.len() + 1 < BUILDS_OF_A_LEVEL { &self.gaps[places] } else { &[] });
        before.iter().rev().chain(after)
    }

    /// The places of the builds from the last settled gap before `lead` to the first one after it.
    fn stretch_around(&self, lead: &Gap) -> std::ops::RangeInclusive<usize> {
        let first = (0..lead.place).rfind(|place| self.settled[*place]).map_or(0, |place| place + 1);
        first..=(lead.place..self.gaps.len()).find(|place| self.settled[*place]).unwrap_or(self.gaps.len())
    }

    /// The commits from the last settled gap before `lead` to the first one after it.
    pub fn stretch_span(&self, lead: &Gap) -> Span {
        let (first, last) = self.stretch_around(lead).into_inner();
        Span { good: self.gaps[first].span.good, bad: self.gaps[last - 1].span.bad }
    }

    /// The same share for building the middle of `gap`, in the time of one reading. A build costs so many readings.
    pub fn taught_by_build(&self, gap: &Gap, cost: f64) -> f64 {
        let time = 1.0 + cost * self.taught_by_reading(gap) / MOST_TAUGHT;
        gap.step.chance / time.max(LEAST_COST_OF_A_BUILD)
    }

    /// How many readings of the build at `place` are taken at once. Refitting after each of thousands would be slow.
    pub fn batch(&self, lead: &Gap, place: usize) -> usize {
        let worth_a_look = TAUGHT_PER_BATCH / self.taught_by_reading(lead);
        worth_a_look.min(self.evidence.builds[place].count / 2.0).max(1.0) as usize
    }

    /// `runs_per_reading` is 2 for duels.
    pub fn effort(&self, lead: &Gap, runs_per_reading: f64) -> Effort {
        let readings = MOST_TAUGHT / self.taught_by_reading(lead).max(1e-4);
        Effort::to_narrow(lead.span.suspects(), (readings * runs_per_reading).round() as usize)
    }

    /// The commits around `lead` between which its step lies.
    pub fn bounds(&self, lead: &Gap) -> Span {
        let stretch = self.stretch_around(lead);
        let (mut first, mut last) = (lead.place, lead.place);
        let chance = |places: std::ops::Range<usize>| self.gaps[places].iter().map(|gap| gap.wanted).sum::<f64>();
        while self.gaps[first..=last].iter().map(|gap| gap.step.chance).sum::<f64>() < 1.0 - CHANCE_OUTSIDE {
            let (earlier, later) = (chance(*stretch.start()..first), chance(last + 1..*stretch.end()));
            if earlier.max(later) < CHANCE_OUTSIDE {
                break;
            }
            let beside =
                |place: Option<usize>| place.and_then(|place| self.gaps.get(place)).map_or(0.0, |gap| gap.wanted);
            let prefers_earlier = beside(first.checked_sub(1)) > beside(Some(last + 1));
            if later < CHANCE_OUTSIDE || (earlier >= CHANCE_OUTSIDE && prefers_earlier) {
                first -= 1;
            } else {
                last += 1;
            }
        }
        Span { good: self.gaps[first].span.good, bad: self.gaps[last].span.bad }
    }

    /// Whether no gap can hold this `share` of the difference between the ends.
    pub fn is_spread(&self, share: f64) -> bool {
        let whole = self.whole();
        self.gaps.iter().all(|gap| {
            let (read, error) = self.difference(gap.place, gap.place + 1);
            let by_model = gap.step.size * whole.signum() + gap.step.variance.sqrt();
            gap.step.chance < 0.02 || by_model.min(read * whole.signum() + error) < share * whole.abs()
        }) && self.gaps.len() > 1
    }

    /// Whether the builds lie on one line, along which no commit makes a step that was asked for.
    pub fn is_slope(&self, min_effect: f64) -> bool {
        let whole = self.whole();
        let commits: usize = self.gaps.iter().map(|gap| gap.span.suspects()).sum();
        let is_gentle = whole.abs() / (commits as f64) < min_effect / 2.0;
        self.belief.slope_odds > ODDS_OF_A_SLOPE && self.binaries.len() > BUILDS_OF_A_LEVEL && is_gentle
    }

    /// The step in `gap` as the readings show it.
    pub fn estimate(&self, gap: &Gap, are_readings_alone: bool) -> Estimate {
        let freedom = self.noise_of_a_duel(are_readings_alone).freedom;
        Estimate { size: gap.step.size, variance: gap.step.variance, duels: 0, freedom, rounding: 0.0 }
    }

    /// The noise of a duel between any two of the builds.
    pub fn noise_of_a_duel(&self, are_readings_alone: bool) -> Noise {
        if !are_readings_alone {
            return self.evidence.noise;
        }
        let noise = self.evidence.noise;
        if noise.is_none || !self.evidence.has_layout {
            return noise.of_two_runs(noise.variance, noise.freedom);
        }
        // Few builds ran twice, so their scatter about the levels says most.
        let readings: f64 = self.evidence.builds.iter().map(|build| build.count).sum();
        let levels = 1.0 + self.gaps.iter().map(|gap| gap.step.chance).sum::<f64>();
        noise.of_two_runs(self.belief.scatter, (readings - levels).round().max(1.0))
    }
}

/// About the chance that a standard normal draw is below `score`.
fn chance_below(score: f64) -> f64 {
    1.0 / (1.0 + (-1.7 * score).exp())
}
