//! Carries a line across a commit that changed what a timing line counts, so that the change makes no step.

use std::collections::HashMap;
use std::sync::Arc;

use crate::record::metric::{EVAL_MS, PROMPT_MS, WALL_S};
use crate::record::{Pair, Part, Quirk, Row, comparable};

/// The load time's quirks are not among them. Nothing else that a run prints says how long its load would have been.
const CONVERTIBLE: [Quirk; 2] = [Quirk::EvalIncludesPrompt, Quirk::TotalIncludesLoad];

/// `line` with the figures before each such commit scaled to the meaning that they have after it.
pub fn convert(mut line: Vec<Arc<Row>>) -> Vec<Arc<Row>> {
    for quirk in CONVERTIBLE {
        if !line.iter().any(|row| row.quirks.contains(&quirk)) {
            continue;
        }
        // Each cell's oldest row with the new meaning so far, and the factors for the rows before it.
        let mut first_new: HashMap<String, Arc<Row>> = HashMap::new();
        let mut known: HashMap<String, Vec<(&str, f64)>> = HashMap::new();
        for row in line.iter_mut().rev().filter(|row| row.failure().is_none()) {
            if !row.quirks.contains(&quirk) {
                first_new.insert(row.workload.clone(), row.clone());
                known.remove(&row.workload);
            } else if let Some(newer) = first_new.get(&row.workload).filter(|newer| is_same_work(row, newer)) {
                let sides = Pair { older: row.as_stored(), newer: newer.as_stored() };
                let factors = known.entry(row.workload.clone()).or_insert_with(|| factors(quirk, sides));
                let mut converted = Row::derived_from(row);
                factors.iter().for_each(|(metric, factor)| converted.multiply(metric, *factor));
                *row = Arc::new(converted);
            }
        }
    }
    line
}

fn is_same_work(older: &Row, newer: &Row) -> bool {
    comparable(older.conditions(), newer.conditions(), None).holds_apart_from(&[Part::Container, Part::Meaning])
}

/// What makes each metric of `quirk` move between `sides` as a time does that means the same on both.
/// It rests on ratios within each side's own runs, so the machine's speed is not in it.
fn factors(quirk: Quirk, sides: Pair<&Row>) -> Vec<(&'static str, f64)> {
    let evaluating = || {
        let newer = sides.newer.median(PROMPT_MS)? + sides.newer.median(EVAL_MS)?;
        Some(Pair { older: sides.older.median(EVAL_MS)?, newer }).filter(|_| quirk == Quirk::EvalIncludesPrompt)
    };
    let times = evaluating().or_else(|| sides.map(|row| row.median(WALL_S)).transpose());
    let factor = |metric: &&'static str| {
        let (times, figures) = (times?, sides.map(|row| row.median(metric)).transpose()?);
        let factor = (figures.newer / times.newer) / (figures.older / times.older);
        factor.is_normal().then_some((*metric, factor))
    };
    quirk.metrics().iter().filter_map(factor).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::metric::TOKEN_MS;
    use crate::record::{RevisionInfo, Sample, Setup, Status};

    /// A run of 50 prompt tokens at 2 ms and 50 further ones at 6 ms, on code that is `slowness` times as slow.
    fn row(slowness: f64, is_old: bool, has_prompt_line: bool) -> Arc<Row> {
        let (eval, token) = if is_old { (400.0, 4.0) } else { (300.0, 6.0) };
        let mut figures = vec![(EVAL_MS, eval), (TOKEN_MS, token), (WALL_S, 0.4)];
        figures.extend(has_prompt_line.then_some((PROMPT_MS, 100.0)));
        let metrics = figures.into_iter().map(|(name, figure)| (name.to_owned(), figure * slowness)).collect();
        let quirks = Vec::from_iter(is_old.then_some(Quirk::EvalIncludesPrompt));
        let samples = vec![Sample { metrics, ..Sample::new(Status::Ok, "") }];
        Arc::new(Row { samples, ..Row::new(RevisionInfo::default(), String::new(), Setup::default(), quirks) })
    }

    fn token_times(line: Vec<Arc<Row>>) -> Vec<f64> {
        convert(line).iter().filter_map(|row| row.median(TOKEN_MS)).collect()
    }

    #[test]
    fn a_new_meaning_makes_no_step_and_hides_none() {
        for has_prompt_line in [false, true] {
            let line = |last| vec![row(0.5, true, false), row(1.0, true, false), row(last, false, has_prompt_line)];
            assert_eq!(token_times(line(1.0)), [3.0, 6.0, 6.0]);
            assert_eq!(token_times(line(2.0)), [3.0, 6.0, 12.0]);
        }
    }

    #[test]
    fn a_line_that_ends_before_the_new_meaning_stays_as_it_was_measured() {
        assert_eq!(token_times(vec![row(1.0, true, false), row(2.0, true, false)]), [4.0, 8.0]);
    }
}
