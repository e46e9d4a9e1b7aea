//! Searches for what a few runs settle: a failure, or a change in the text that comes out.

use anyhow::Result;

use super::bisect::{Case, describe_doubt, unresolved};
use super::models::Choice;
use super::referee::{Referee, or_stopped, stop_reason};
use super::{Lab, Target, legs};
use crate::record::verdict::{Reason, Ruling};
use crate::record::{Status, one_line};
use crate::search::{self, Answer, Pair, SearchResult, Step};

/// Runs that must agree before a commit's output counts as its own.
const REPEATS: usize = 3;
const MAKE_REPEATABLE: &str = "fix the seed, and use one thread and one request at a time";

impl Case<'_> {
    pub fn search_failure(&mut self, lab: &mut Lab<'_>, targets: &[Target]) -> Result<()> {
        let question = self.question(lab, targets, 0)?;
        let mut referee = Referee::new(lab, targets, &self.brief.terms);
        let result = referee.run(search::bisect_failure(question))?;
        self.take(&referee, &result);
        if let (true, true, Some(Pair { older, newer })) =
            (result.culprits.is_empty(), result.open.is_empty(), result.end_trials)
        {
            self.found.notes.push(if older.failures + newer.failures == 0 {
                format!("both ends build and run, {} times each", newer.runs)
            } else if newer.rate() > older.rate() {
                "the ends differ the other way: the newer one fails; `--find regression` looks for that".into()
            } else {
                "the ends differ the other way: the older one fails; `--find improvement` looks for the fix".into()
            });
        }
        Ok(())
    }

    pub fn search_output(&mut self, lab: &mut Lab<'_>, targets: &[Target]) -> Result<()> {
        let (targets, Some(_)) = legs::across(targets, &self.brief.terms.metric) else {
            let words = ["the ends load no model in common", "give both the same weights with `model convert`"];
            self.found.unresolved.push(unresolved(targets, Reason::Seam, words));
            return Ok(());
        };
        let (question, last) = (self.question(lab, &targets, 0)?, targets.len() - 1);
        let mut referee = Referee::new(lab, &targets, &self.brief.terms);
        let [good, bad] = match outputs(&mut referee, [0, last])? {
            Ok(texts) => texts,
            Err(Trouble { reason, why, remedy }) => {
                self.found.unresolved.push(unresolved(&targets, reason, [&why, remedy]));
                return Ok(());
            }
        };
        if good == bad {
            let is_synthetic = matches!(targets[0].model, Choice::Synthetic(..));
            let caveat = if is_synthetic {
                "; a synthetic model's text changes only with a gross fault, so give --model"
            } else {
                ""
            };
            self.found.notes.push(format!("both ends give the same output{caveat}"));
            return Ok(());
        }
        let findings = referee.run_with(search::bisect_exact(question), |referee, step| {
            let Step::Build(binary) = step else { return Ok(Answer::Stop) };
            Ok(match output(referee, binary.commit)? {
                Ok(text) => Answer::Built(u64::from(text != good)),
                Err(Trouble { reason: Reason::Stopped, .. }) => Answer::Stop,
                Err(Trouble { why, .. }) => {
                    referee.troubles.insert(binary.commit, why);
                    Answer::Broken(binary)
                }
            })
        })?;
        self.take(&referee, &findings);
        for (named, found) in self.found.culprits.iter_mut().zip(&findings.culprits) {
            if let Ok(text) = output(&mut referee, found.gap.bad)? {
                named.log_lines = parting([&good, &text]).map(|text| vec![text]);
                named.notes.extend((text != bad).then(|| "the output changes again later".to_owned()));
            }
        }
        Ok(())
    }

    fn take(&mut self, referee: &Referee<'_, '_>, findings: &SearchResult) {
        let (targets, metric) = (referee.targets, &self.brief.terms.metric);
        self.found.culprits =
            findings.culprits.iter().map(|culprit| self.culprit(referee, targets, culprit, metric)).collect();
        self.found
            .unresolved
            .extend(findings.open.iter().map(|open| describe_doubt(referee, targets, open, findings, metric)));
    }
}

/// A changed output counts as worse. With the ruling, where the two texts part.
pub fn compare_outputs(referee: &mut Referee<'_, '_>) -> Result<(Ruling, Vec<String>)> {
    Ok(match outputs(referee, [0, 1])? {
        Ok([a, b]) if a == b => (Ruling::NoChange, Vec::new()),
        Ok([a, b]) => (Ruling::Worse, vec![parting([&a, &b]).map(|text| format!("{text:?}")).join(" became ")]),
        Err(Trouble { why, remedy, .. }) => (Ruling::CannotTell(why), vec![remedy.to_owned()]),
    })
}

/// Why a commit has no output to compare.
struct Trouble {
    reason: Reason,
    why: String,
    remedy: &'static str,
}

fn outputs(referee: &mut Referee<'_, '_>, commits: [usize; 2]) -> Result<Result<[String; 2], Trouble>> {
    Ok(match output(referee, commits[0])? {
        Ok(first) => output(referee, commits[1])?.map(|second| [first, second]),
        Err(trouble) => Err(trouble),
    })
}

fn output(referee: &mut Referee<'_, '_>, commit: usize) -> Result<Result<String, Trouble>> {
    let (target, resume) = (&referee.targets[commit], referee.terms.resume);
    let trouble = |reason: Reason, why: &str, remedy: &'static str| {
        Ok(Err(Trouble { reason, why: format!("{} {why}", target.commit().short()), remedy }))
    };
    let stopped =
        || Ok(Err(Trouble { reason: Reason::Stopped, why: stop_reason()[0].into(), remedy: stop_reason()[1] }));
    let stored = |lab: &Lab<'_>| -> Vec<String> {
        lab.row(target).iter().flat_map(|row| row.good_runs()).filter_map(|run| run.output.clone()).collect()
    };
    if target.model.workload_key() != referee.targets[0].model.workload_key() {
        return trouble(Reason::Seam, "cannot load the same model", "give the same weights for its container");
    }
    let earlier = if resume { 0 } else { stored(referee.lab).len() };
    match or_stopped(referee.status(commit))?.flatten() {
        None => return stopped(),
        Some(Status::Ok) => {}
        Some(_) => {
            return trouble(
                Reason::BrokenEnd,
                &format!("cannot be run: {}", referee.troubles[&commit]),
                "choose an end that works",
            );
        }
    }
    for _ in stored(referee.lab).len()..earlier + REPEATS {
        let lab = &mut *referee.lab;
        let run =
            lab.build(&[target]).and_then(|()| lab.claim_machine(true)).and_then(|_machine| lab.measure(target, None));
        if or_stopped(run)?.is_none() {
            return stopped();
        }
    }
    let texts = stored(referee.lab).split_off(earlier);
    match texts.iter().find(|text| **text != texts[0]) {
        Some(other) => {
            let [one, other] = parting([&texts[0], other]);
            trouble(
                Reason::Unrepeatable,
                &format!("does not repeat its own output: {one:?}, then {other:?}"),
                MAKE_REPEATABLE,
            )
        }
        None if texts.len() < REPEATS => trouble(Reason::Unrepeatable, "fails in some of its runs", "see its logs"),
        None => Ok(Ok(texts[0].clone())),
    }
}

/// Each text around the first place where they differ.
fn parting(texts: [&str; 2]) -> [String; 2] {
    let same = texts[0].chars().zip(texts[1].chars()).take_while(|(a, b)| a == b).count();
    texts.map(|text| one_line(&text.chars().skip(same.saturating_sub(30)).take(90).collect::<String>()))
}
