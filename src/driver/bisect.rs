//! Bisects a range: one search for each leg, and one more for each merge that is accused.

use anyhow::Result;

use super::explain;
use super::history::Filter;
use super::legs::{self, Leg};
use super::referee::{Referee, Terms, stop_reason};
use super::{Lab, Source, Subject, Target};
use crate::record::counted;
use crate::record::metric::{FAILURE, Metric, OUTPUT, WALL_S};
use crate::record::verdict::{Bisection, Culprit, Finding, Reason, Size, Unresolved};
use crate::search::{
    self, BisectInput, Direction, Estimate, Interval, OpenRange, OpenReason, Pair, SearchResult, Span, Tally,
};

/// A commit that the path filter would skip is this much less likely to be a culprit.
const UNLIKELY: f64 = 0.02;
/// Looking a commit up in the cache reads its whole tree, so only ranges up to this long do it.
const LONGEST_CACHE_SURVEY: usize = 300;

#[derive(Clone)]
pub struct Brief {
    pub terms: Terms,
    pub direction: Direction,
    pub filter: Filter,
    pub verify_revert: bool,
    /// The command line that repeats it.
    pub command: String,
}

/// Bisects `subjects`, at least two from the good one to the bad one, and stores what it finds.
pub fn run(lab: &mut Lab<'_>, subjects: &[Subject], brief: &Brief) -> Result<Finding> {
    let bisection = investigate(lab, subjects, brief)?;
    conclude(lab, subjects, brief, bisection)
}

pub(super) fn conclude(
    lab: &mut Lab<'_>,
    subjects: &[Subject],
    brief: &Brief,
    mut bisection: Bisection,
) -> Result<Finding> {
    for culprit in bisection.culprits.iter_mut().filter(|_| brief.verify_revert) {
        culprit.revert = Some(explain::verify_revert(lab, culprit, &subjects[subjects.len() - 1], &brief.terms)?);
    }
    let finding = explain::finding(&brief.terms.planner, subjects, bisection, &brief.command);
    lab.store.add_finding(finding.clone())?;
    Ok(finding)
}

pub(super) fn investigate(lab: &mut Lab<'_>, subjects: &[Subject], brief: &Brief) -> Result<Bisection> {
    let (planner, ends) = (&brief.terms.planner, [&subjects[0], &subjects[subjects.len() - 1]]);
    let wanted = planner.preferred(ends);
    let targets: Vec<Target> = subjects.iter().map(|subject| planner.target(subject, wanted)).collect();
    lab.check(&targets.iter().collect::<Vec<_>>())?;
    let matters = planner.that_matter(subjects, &brief.filter, wanted.system)?;
    let mut case = Case {
        weights: matters.into_iter().map(|matters| if matters { 1.0 } else { UNLIKELY }).collect(),
        brief,
        found: Bisection {
            good: ends[0].commit.clone(),
            bad: ends[1].commit.clone(),
            metric: brief.terms.metric.name.clone(),
            min_effect: brief.terms.min_effect,
            culprits: Vec::new(),
            unresolved: Vec::new(),
            ends: None,
            evidence: Vec::new(),
            notes: Vec::new(),
        },
    };
    if brief.terms.metric.name == FAILURE {
        case.search_failure(lab, &targets)?;
    } else if brief.terms.metric.name == OUTPUT {
        case.search_output(lab, &targets)?;
    } else {
        let mut legs = legs::cut(lab, &targets, &brief.terms)?;
        // The longest is the likeliest, and once it has a culprit the others need less proof of having none.
        legs.sort_by_key(|leg| std::cmp::Reverse(leg.targets.len()));
        legs.iter().try_for_each(|leg| case.search(lab, leg))?;
    }
    let mut found = case.found;
    for culprit in std::mem::take(&mut found.culprits) {
        found.culprits.extend(follow_merge(lab, subjects, culprit, brief)?);
    }
    found.culprits.sort_by_key(|culprit| culprit.parent.position);
    found.unresolved.sort_by_key(|unresolved| unresolved.good.position);
    Ok(found)
}

/// The culprits on the branch that `culprit` merged, or else `culprit` itself.
fn follow_merge(lab: &mut Lab<'_>, subjects: &[Subject], mut culprit: Culprit, brief: &Brief) -> Result<Vec<Culprit>> {
    let source = |wanted: &crate::record::Commit| {
        subjects.iter().find(|subject| subject.commit == *wanted).map(|subject| &subject.source)
    };
    let ([merge], Some(Source::Tree(Some(parent), _))) = (&culprit.commits[..], source(&culprit.parent)) else {
        return Ok(vec![culprit]);
    };
    let Some(Source::Tree(Some(id), _)) = source(merge) else { return Ok(vec![culprit]) };
    let Some(branch) = brief.terms.planner.repo()?.merged_branch(*id, *parent)? else { return Ok(vec![culprit]) };
    lab.progress.say(&format!(
        "{} is a merge; searching the {} of its branch",
        merge.short(),
        counted(branch.ids.len() - 1, "commit")
    ));
    let mut inner = investigate(lab, &brief.terms.planner.subjects(&branch)?, brief)?;
    inner.culprits.iter_mut().for_each(|inner| inner.notes.push(format!("it came in with the merge {merge}")));
    if inner.culprits.is_empty() {
        let why =
            inner.unresolved.first().map_or("the branch alone does not show the change", |unresolved| &unresolved.why);
        culprit.notes.push(format!("this is a merge, and no commit of its branch could be named: {why}"));
        return Ok(vec![culprit]);
    }
    Ok(inner.culprits)
}

pub(super) struct Case<'b> {
    pub brief: &'b Brief,
    weights: Vec<f64>,
    pub found: Bisection,
}

impl Case<'_> {
    pub fn question(&self, lab: &Lab<'_>, targets: &[Target], first: usize) -> Result<BisectInput> {
        // Commits that a bisect has used come first, in that order, so that a resumed search retraces its steps.
        let readiness = |target: &Target| {
            let used = lab
                .row(target)
                .and_then(|row| row.samples.iter().find(|sample| sample.duel.is_some() || !sample.is_ok()));
            let is_built =
                lab.row(target).is_some() || (targets.len() <= LONGEST_CACHE_SURVEY && lab.is_cached(target)?);
            anyhow::Ok(used.map(|sample| sample.time.as_microsecond().unsigned_abs()).or(is_built.then_some(u64::MAX)))
        };
        let is_our_link =
            |target: &Target| matches!(target.subject.source, Source::Tree(..)) && target.era.container.is_some();
        Ok(BisectInput {
            weights: self.weights[first..][..targets.len()].to_vec(),
            ready: targets.iter().map(readiness).collect::<Result<_>>()?,
            min_effect: self.brief.terms.min_effect.ln_1p(),
            direction: self.brief.direction,
            has_layouts: !self.brief.terms.planner.plan.is_custom() && targets.iter().all(is_our_link),
            is_follow_up: !self.found.culprits.is_empty(),
            seed: self.brief.terms.seed(targets),
        })
    }

    fn search(&mut self, lab: &mut Lab<'_>, leg: &Leg) -> Result<()> {
        let Some(metric) = &leg.metric else {
            let why = "no model loads on both sides of this seam, so nothing can be compared across it";
            let remedy = "make the same weights for both sides with `model convert`, or leave out --model";
            self.found.unresolved.push(unresolved(&leg.targets, Reason::Seam, [why, remedy]));
            return Ok(());
        };
        let terms = Terms { metric: metric.clone(), ..self.brief.terms.clone() };
        let question = self.question(lab, &leg.targets, *leg.span.start())?;
        let mut referee = Referee::new(lab, &leg.targets, &terms);
        let findings = referee.run(search::bisect(question))?;
        let name = |commit: usize| leg.targets[commit].commit().short().to_owned();
        self.found
            .evidence
            .extend(findings.pairs.iter().map(|(ends, estimate)| (both(*ends).map(name), size(*estimate, metric))));
        findings.culprits.iter().try_for_each(|culprit| referee.fill_rows(culprit.gap))?;
        // A fork may change a wording that no probe of its tree foresaw.
        let (named, at_seams): (Vec<_>, Vec<_>) =
            findings.culprits.iter().partition(|culprit| referee.means_the_same(culprit.duelled, &metric.name));
        self.found.culprits.extend(
            named.iter().map(|culprit| self.culprit(&referee, &leg.targets, culprit, metric)).collect::<Vec<_>>(),
        );
        self.found
            .unresolved
            .extend(findings.open.iter().map(|open| describe_doubt(&referee, &leg.targets, open, &findings, metric)));
        if leg.targets.len() == self.weights.len() && *metric == self.brief.terms.metric && at_seams.is_empty() {
            self.note_ends(&findings, metric);
        } else if *metric != self.brief.terms.metric {
            let seam = leg.targets[leg.targets.len() - 1].commit().short();
            self.found.notes.push(format!(
                "{} has a new meaning by {seam}, so the step to it was judged by {}",
                self.found.metric, metric.name
            ));
        }
        for &search::Culprit { gap: Span { good, bad }, .. } in at_seams {
            let span = leg.span.start() + good..=leg.span.start() + bad;
            self.search(
                lab,
                &Leg { span, targets: leg.targets[good..=bad].to_vec(), metric: Some(Metric::named(WALL_S)) },
            )?;
        }
        Ok(())
    }

    fn note_ends(&mut self, findings: &SearchResult, metric: &Metric) {
        self.found.ends = findings.ends.map(|estimate| size(estimate, metric));
        let half = self.brief.terms.min_effect.ln_1p() / 2.0;
        let other_way = match (self.brief.direction, findings.ends.map(|ends| ends.interval())) {
            (Direction::Worse, Some(Interval { high, .. })) if high < -half => Some(("better", "improvement")),
            (Direction::Better, Some(Interval { low, .. })) if low > half => Some(("worse", "regression")),
            _ => None,
        };
        let note = other_way.map(|(way, find)| {
            format!("the ends differ the other way: the newer one is {way}; `--find {find}` looks for that")
        });
        self.found.notes.extend(note.or(findings.identical.then(|| "both ends build to identical code".to_owned())));
    }

    pub fn culprit(
        &self,
        referee: &Referee<'_, '_>,
        targets: &[Target],
        culprit: &search::Culprit,
        metric: &Metric,
    ) -> Culprit {
        let Span { good, bad } = culprit.gap;
        let trouble = |(commit, why): (&usize, &String)| format!("{}: {why}", targets[*commit].commit().short());
        let mut notes: Vec<String> = referee.troubles.range(good + 1..=bad).map(trouble).collect();
        if let Some(Pair { older, newer }) = culprit.trials {
            let count = |trials: Tally| format!("{} of {} runs", trials.failures, trials.runs);
            notes.push(format!("it failed in {}, and its parent in {}", count(newer), count(older)));
        }
        if !culprit.untried.is_empty() {
            let untried: Vec<&str> = culprit.untried.iter().map(|commit| targets[*commit].commit().short()).collect();
            notes.push(format!("the budget left these untried: {}", untried.join(", ")));
        }
        if let [Some(old), Some(new)] = both(culprit.gap).map(|commit| targets[commit].setup.container)
            && old != new
        {
            notes.push(format!("it also changes the model's container from {old} to {new}"));
        }
        Culprit {
            parent: targets[good].commit().clone(),
            commits: targets[good + 1..=bad].iter().map(|target| target.commit().clone()).collect(),
            metric: metric.name.clone(),
            size: culprit.estimate.map(|estimate| size(estimate, metric)),
            differences: referee.differences(culprit.duelled),
            touched: explain::touched(&self.brief.terms.planner, both(culprit.gap).map(|commit| &targets[commit])),
            log_lines: explain::log_differences(referee.lab, both(culprit.duelled).map(|commit| &targets[commit])),
            revert: None,
            other_cells: Vec::new(),
            notes,
        }
    }
}

fn both(span: Span) -> [usize; 2] {
    [span.good, span.bad]
}

fn size(estimate: Estimate, metric: &Metric) -> Size {
    let Interval { low, high } = estimate.interval();
    Size::from_logs(estimate.size, [low, high], estimate.duels, metric.sign())
}

pub(super) fn unresolved(targets: &[Target], reason: Reason, [why, remedy]: [&str; 2]) -> Unresolved {
    let [good, bad] = [0, targets.len() - 1].map(|index| targets[index].commit().clone());
    Unresolved {
        good,
        bad,
        suspects: targets.len() - 1,
        reason,
        why: why.into(),
        remedy: remedy.into(),
        parts: Vec::new(),
    }
}

pub(super) fn describe_doubt(
    referee: &Referee<'_, '_>,
    targets: &[Target],
    open: &OpenRange,
    findings: &SearchResult,
    metric: &Metric,
) -> Unresolved {
    let name = |commit: usize| targets[commit].commit().short().to_owned();
    let [stop, carry_on] = stop_reason();
    let (reason, why, remedy) = match open.reason {
        OpenReason::Stopped => (Reason::Stopped, stop.to_owned(), carry_on),
        OpenReason::Unchecked => {
            (Reason::Stopped, format!("{stop} before it was known whether these two differ"), carry_on)
        }
        OpenReason::BrokenEnd(end) => (
            Reason::BrokenEnd,
            format!("{} cannot be measured: {}", name(end), referee.troubles.get(&end).map_or("", String::as_str)),
            "choose an end that works, or find where it broke with --metric failure",
        ),
        OpenReason::BothEndsFail => (
            Reason::BrokenEnd,
            format!("both ends fail; the older one with {}", referee.troubles.get(&0).map_or("", String::as_str)),
            "give a --good that works",
        ),
        OpenReason::Unexplained => (
            Reason::Unconfirmed,
            "the ends differ by more than the culprits add up to, and no part shows the rest".to_owned(),
            "lower --min-effect to name smaller steps",
        ),
        OpenReason::Slope => (
            Reason::Slope,
            "the change is a slope: it is spread over several commits, and none makes a step of its own".to_owned(),
            "see its shape with `sweep`, or lower --min-effect to name the small steps",
        ),
        OpenReason::Unconfirmed => (
            Reason::Unconfirmed,
            "the ends differ, but no one commit's step held up when it was measured again".to_owned(),
            "try on a quieter machine or with longer runs, or lower --min-effect if it may be several small steps",
        ),
        OpenReason::Layout(Span { good: older, bad: newer }) => (
            Reason::Layout,
            format!(
                "{} differs a little from {}, but other builds of the two did not, so it may only be where the code lies in memory",
                name(newer),
                name(older)
            ),
            "use a workload on which the change is larger, or `compare` the two under another compiler",
        ),
    };
    let Span { good: from, bad: to } = open.range;
    let inside =
        findings.pairs.iter().filter(|(span, estimate)| from <= span.good && span.bad <= to && estimate.duels >= 2);
    let parts = inside.map(|(ends, estimate)| (both(*ends).map(name), size(*estimate, metric))).collect();
    Unresolved { parts, ..unresolved(&targets[from..=to], reason, [&why, remedy]) }
}
