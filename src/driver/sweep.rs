//! Measures a range: which commits, and in which order.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;

use super::history::Filter;
use super::{Lab, Planner, Subject, Target, Variant};
use crate::record::counted;

#[derive(Clone, Copy, Debug)]
pub enum Thinning {
    Every(usize),
    Steps(usize),
}

/// The targets of a sweep over `subjects`, oldest first. Both ends are always among them.
pub fn select(planner: &Rc<Planner>, subjects: &[Subject], filter: &Filter, thinning: Thinning) -> Result<Vec<Target>> {
    let (Some(first), Some(last)) = (subjects.first(), subjects.last()) else { return Ok(Vec::new()) };
    let wanted = planner.preferred([first, last]);
    let matters = planner.that_matter(subjects, filter, wanted.system)?;
    let kept: Vec<usize> =
        (0..subjects.len()).filter(|index| matters[*index] || *index == subjects.len() - 1).collect();
    let mut targets: Vec<Target> = Vec::new();
    let mut previous = 0;
    for index in thin(kept.len(), thinning).into_iter().map(|rank| kept[rank]) {
        let target = planner.target(&subjects[index], wanted);
        if let Some(before) = targets.last().filter(|before| needs_bridge(before, &target)) {
            let bridge = bridge(planner, &subjects[previous..=index], [before.variant, target.variant]);
            let is_new = |candidate: &Target| {
                [before, &target]
                    .iter()
                    .all(|known| (known.commit(), &known.setup) != (candidate.commit(), &candidate.setup))
            };
            let bridge: Vec<Target> = bridge.into_iter().flatten().filter(is_new).collect();
            targets.extend(bridge);
        }
        targets.push(target);
        previous = index;
    }
    Ok(targets)
}

/// Ranks to keep out of `count`, with the first and the last.
fn thin(count: usize, thinning: Thinning) -> Vec<usize> {
    let last = count - 1;
    let mut ranks: Vec<usize> = match thinning {
        Thinning::Every(stride) => (0..count).step_by(stride).chain([last]).collect(),
        Thinning::Steps(steps) => {
            let gaps = steps.min(count).max(2) - 1;
            (0..=gaps).map(|step| (step * last + gaps / 2) / gaps).collect()
        }
    };
    ranks.dedup();
    ranks
}

/// Whether a choice of ours, rather than the commit's own container, changes between the two.
fn needs_bridge(older: &Target, newer: &Target) -> bool {
    older.variant != newer.variant && (older.setup.model != newer.setup.model || older.setup.build != newer.setup.build)
}

/// One of `between` in both variants: the last if it can, else the first that can.
fn bridge(planner: &Rc<Planner>, between: &[Subject], variants: [Variant; 2]) -> Option<[Target; 2]> {
    let in_both = |subject: &Subject| {
        let targets = variants.map(|variant| planner.target(subject, variant));
        (targets[0].variant == variants[0] && targets[1].variant == variants[1]).then_some(targets)
    };
    between.last().into_iter().chain(between).find_map(in_both)
}

/// Brings each target to `runs` runs. Every pass is shuffled anew, so that the
/// machine's drift does not look like history.
pub fn run(lab: &mut Lab<'_>, targets: &[Target], runs: usize) -> Result<()> {
    let unfinished: Vec<&Target> = targets.iter().filter(|target| missing(lab, target, runs) > 0).collect();
    lab.check(&unfinished)?;
    let has_failed = |target: &&Target| {
        missing(lab, target, runs) == 0 && lab.row(target).is_some_and(|row| row.failure().is_some())
    };
    if let count @ 1.. = targets.iter().filter(has_failed).count() {
        lab.progress.say(&format!("{} failed earlier; --retry-failed tries again", counted(count, "row")));
    }
    let mut tally = Tally {
        total: unfinished.iter().map(|target| missing(lab, target, runs)).sum(),
        unbuilt: unfinished.len(),
        ..Tally::default()
    };
    for pass in (1..=runs).filter(|_| !unfinished.is_empty()) {
        let mut due: Vec<&Target> =
            unfinished.iter().copied().filter(|target| missing(lab, target, pass) > 0).collect();
        lab.random.shuffle(&mut due);
        let batches: Vec<&[&Target]> = due.chunks(2 * lab.builds_at_once()).collect();
        // Each round runs one batch and builds the next.
        for round in 0..=batches.len() {
            let batch = |index: Option<usize>| index.and_then(|index| batches.get(index)).copied().unwrap_or_default();
            let (built, next) = (batch(round.checked_sub(1)), batch(Some(round)));
            let unbuilt = next.iter().filter(|target| lab.code(target).is_none()).count();
            lab.build_during(next, |lab| {
                built.iter().try_for_each(|target| visit(lab, target, [pass, runs], &mut tally))
            })?;
            tally.built += unbuilt;
        }
    }
    Ok(())
}

/// Gives `target` its run of this pass, out of `runs`.
fn visit(lab: &mut Lab<'_>, target: &Target, [pass, runs]: [usize; 2], tally: &mut Tally) -> Result<()> {
    let _machine = lab.claim_machine(true)?;
    let before = missing(lab, target, runs);
    // Another writer may have done it meanwhile.
    lab.store.refresh()?;
    if missing(lab, target, pass) > 0 {
        let copied = if target.planner.plan.no_cache { None } else { lab.copy_twin(target)? };
        let sample = copied.map_or_else(|| lab.measure(target, None), Ok)?;
        let cell = if lab.suite.is_one_cell() { String::new() } else { format!(" {}", target.workload().name) };
        lab.progress.log(&format!(
            "[{}/{}] {}{cell} {}",
            tally.done + 1,
            tally.total,
            target.commit().short(),
            sample.status
        ));
    }
    tally.done += before.saturating_sub(missing(lab, target, runs));
    lab.progress.advance(tally.done, tally.total, &format!("{}/{}", tally.done, tally.total), tally.time_left(lab));
    Ok(())
}

/// How many more runs `target` needs to have `runs`. Only a crash earns another try.
fn missing(lab: &Lab<'_>, target: &Target, runs: usize) -> usize {
    let samples = lab.standing_samples(target);
    if samples.last().is_some_and(|sample| sample.status.is_final()) { 0 } else { runs.saturating_sub(samples.len()) }
}

#[derive(Default)]
struct Tally {
    done: usize,
    total: usize,
    built: usize,
    unbuilt: usize,
}

impl Tally {
    /// Builds and runs are priced apart: the first pass has all the builds.
    fn time_left(&self, lab: &Lab<'_>) -> Option<Duration> {
        let share = |left: usize, done: usize| left as f64 / done.max(1) as f64;
        let builds = lab.work.build_time.mul_f64(share(self.unbuilt.saturating_sub(self.built), self.built));
        (self.done > 0)
            .then(|| builds + lab.work.run_time.mul_f64(share(self.total.saturating_sub(self.done), self.done)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_both_ends() {
        assert_eq!(thin(8, Thinning::Every(3)), [0, 3, 6, 7]);
        assert_eq!(thin(7, Thinning::Every(3)), [0, 3, 6]);
        assert_eq!(thin(9, Thinning::Steps(3)), [0, 4, 8]);
        assert_eq!(thin(3, Thinning::Steps(50)), [0, 1, 2]);
        assert_eq!(thin(1, Thinning::Steps(2)), [0]);
    }
}
