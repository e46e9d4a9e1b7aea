//! Holds each run to the work that the older side did, since a run that does less is quick for the wrong reason.

use std::cell::Cell;
use std::rc::Rc;

use super::interface::Workload;
use crate::record::metric::{ERROR_RATE, Metric, TOKEN_MS};
use crate::record::{Sample, Status, TOO_LITTLE, counted, tidy};

const MOST_NAMES_LISTED: usize = 3;
/// A trained model ends its text where it likes, so only this share of the tokens or less is a fault.
const TOO_FEW_TOKENS: f64 = 0.1;
/// A time of so many steps of its last digit does not fall to 0 by getting quicker.
const DIGITS_ABOVE_ZERO: f64 = 10.0;
/// A model whose text has so many letters in their order is reciting, so its text is known.
const LEAST_RECITAL: f64 = 8.0;

/// A good run of the older side, and which of its figures are judged.
#[derive(Clone, Debug)]
pub struct Baseline {
    /// The name of its revision.
    pub name: String,
    pub run: Sample,
    /// The judged metrics that each run must print.
    pub rows: Vec<String>,
    /// The judged metrics, of which some may sum up the matches of a pattern.
    pub judged: Vec<String>,
    /// Some run of its revision has hit a closed pipe. Whether one does can depend on which end is quicker.
    pub hits_closed_pipe: Rc<Cell<bool>>,
}

impl Baseline {
    /// `run` of the revision `name` as a failure, if it has done less. It keeps its figures, but they count nowhere.
    pub fn hold(&self, name: &str, run: Sample, workload: &dyn Workload) -> Sample {
        if name == self.name && run.done.hit_closed_pipe {
            self.hits_closed_pipe.set(true);
        }
        match self.shortfall(&run, workload) {
            Some(note) if run.is_ok() => Sample { status: Status::RunFailed, note, ..run },
            _ => run,
        }
    }

    /// In what way `run` has done less, in words.
    pub fn shortfall(&self, run: &Sample, workload: &dyn Workload) -> Option<String> {
        self.failed_requests(run)
            .or_else(|| self.closed_pipe(run))
            .or_else(|| self.lost_rows(run, workload))
            .or_else(|| self.fewer_matches(run))
            .or_else(|| self.no_time(run))
            .or_else(|| self.early_end(run))
            .or_else(|| self.wrong_text(run))
    }

    fn failed_requests(&self, run: &Sample) -> Option<String> {
        let (usual, rate) = (self.run.metrics.get(ERROR_RATE)?, run.metrics.get(ERROR_RATE)?);
        (TOO_LITTLE * rate > *usual).then(|| run.note.clone())
    }

    fn closed_pipe(&self, run: &Sample) -> Option<String> {
        (run.done.hit_closed_pipe && !self.hits_closed_pipe.get())
            .then(|| format!("exit code 141: it was ended by a closed pipe, and {} was not", self.name))
    }

    fn lost_rows(&self, run: &Sample, workload: &dyn Workload) -> Option<String> {
        let is_lost = |row: &&String| !run.metrics.contains_key(*row) && workload.owes(row, run);
        let label = |row: &String| self.run.labels.get(row).unwrap_or(row).clone();
        let lost: Vec<String> = self.rows.iter().filter(is_lost).map(label).collect();
        let names = lost[..lost.len().min(MOST_NAMES_LISTED)].join(", ");
        let more = if lost.len() > MOST_NAMES_LISTED { ", …" } else { "" };
        (!lost.is_empty()).then(|| format!("it lacks {} of {}: {names}{more}", counted(lost.len(), "test"), self.name))
    }

    fn fewer_matches(&self, run: &Sample) -> Option<String> {
        self.judged.iter().find_map(|metric| {
            let (usual, count) = (*self.run.done.matches.get(metric)?, *run.done.matches.get(metric)?);
            (count as f64 <= TOO_LITTLE * usual as f64)
                .then(|| format!("it gave {} for {metric}, where {} gave {usual}", counted(count, "figure"), self.name))
        })
    }

    fn no_time(&self, run: &Sample) -> Option<String> {
        self.judged.iter().filter(|metric| Metric::named(metric).is_time()).find_map(|metric| {
            let usual = *self.run.metrics.get(metric)?;
            let digit = self.run.last_digits.get(metric).copied().unwrap_or_default();
            (usual > 0.0 && usual >= DIGITS_ABOVE_ZERO * digit && *run.metrics.get(metric)? == 0.0)
                .then(|| format!("its {metric} is 0, where {} took {}", self.name, tidy(usual)))
        })
    }

    fn early_end(&self, run: &Sample) -> Option<String> {
        let usual = self.run.done.tokens?;
        let Some(tokens) = run.done.tokens else {
            // The first timing lines had no count.
            let has_timings = run.metrics.contains_key(TOKEN_MS);
            return (!has_timings).then(|| format!("it printed no timings, where {} did", self.name));
        };
        let too_few = if self.recital().is_some() { TOO_LITTLE } else { TOO_FEW_TOKENS };
        (tokens <= too_few * usual && tokens < usual)
            .then(|| format!("it ended after {} tokens, where {} made {}", tidy(tokens), self.name, tidy(usual)))
    }

    fn wrong_text(&self, run: &Sample) -> Option<String> {
        (run.done.recited.unwrap_or_default() <= TOO_LITTLE * self.recital()?)
            .then(|| format!("its text is wrong: the model recites the alphabet, as it does on {}", self.name))
    }

    /// How many letters the model recited, if that is all that it did.
    fn recital(&self) -> Option<f64> {
        let least = LEAST_RECITAL.max(TOO_LITTLE * self.run.done.tokens.unwrap_or_default());
        self.run.done.recited.filter(|letters| *letters >= least)
    }
}

/// The length of the longest stretch of `text` that goes round the alphabet, as a synthetic model's text does.
pub fn recited(text: &str) -> f64 {
    let follows = |a: &u8, b: &u8| a.is_ascii_lowercase() && *b == b'a' + (a - b'a' + 1) % 26;
    text.as_bytes().chunk_by(follows).map(<[u8]>::len).max().unwrap_or_default() as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Done;
    use crate::settings::CellPlan;

    fn generated(tokens: f64, text: &str) -> Sample {
        let done = Done { tokens: Some(tokens), recited: Some(recited(text)), ..Done::default() };
        Sample { done, ..Sample::new(Status::Ok, "") }
    }

    fn falls_short(usual: &Sample, run: &Sample) -> bool {
        let baseline = Baseline {
            name: "b1".into(),
            run: usual.clone(),
            rows: Vec::new(),
            judged: Vec::new(),
            hits_closed_pipe: Rc::default(),
        };
        let (_, workload) = crate::workload::open(&CellPlan::default(), 1).unwrap();
        !baseline.hold("b2", run.clone(), workload.as_ref()).is_ok()
    }

    #[test]
    fn a_known_text_must_come_whole_and_a_trained_model_may_end_sooner() {
        let alphabet = "abcdefghijklmnopqrstuvwxyz".repeat(4);
        let known = generated(104.0, &format!("Once:{alphabet}\n"));
        assert!(!falls_short(&known, &known));
        assert!(falls_short(&known, &generated(80.0, &alphabet[..80])));
        assert!(falls_short(&known, &generated(104.0, &alphabet.replace('q', "?"))));
        let trained = generated(104.0, "the first stupid idea, abcdefghij");
        assert!(!falls_short(&trained, &generated(30.0, "another text")));
        assert!(falls_short(&trained, &generated(4.0, "the end")));
    }

    #[test]
    fn requests_that_the_older_side_fails_too_are_not_held_against_the_newer() {
        let failing = |rate| Sample { metrics: [(ERROR_RATE.into(), rate)].into(), ..Sample::new(Status::Ok, "") };
        let cases = [(0.0, 0.0), (0.125, 0.125), (0.5, 0.0), (0.0, 0.001), (0.125, 0.25)];
        assert_eq!(
            cases.map(|(usual, rate)| falls_short(&failing(usual), &failing(rate))),
            [false, false, false, true, true]
        );
    }
}
