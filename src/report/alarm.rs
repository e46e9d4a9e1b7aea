//! The regressions among what the newest sweep added, for `report --fail-on-regression`.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::folder::FolderView;
use super::{bug_report, markdown, trends};
use crate::analysis::charts::on_machine;
use crate::analysis::{ChangePoint, News, Slope, Track, Trends};
use crate::record::bisection::Bisection;
use crate::record::metric::{CPU_S, OF_ANY_PROCESS, WALL_S};
use crate::record::{Pair, Row, percent};
use crate::store::Results;

/// What the newest sweep made worse.
#[derive(Default)]
pub struct Alarm {
    worse: Trends,
    /// Each with its cell and machine, in words.
    broken: Vec<(Arc<Row>, String)>,
    /// The searches that have named any of the steps.
    bisections: Vec<Bisection>,
    /// Regressions in the times of a whole process, where its cell has better figures of its own.
    uncounted: Trends,
}

impl Alarm {
    /// Each machine is judged by its own newest sweep.
    pub fn new(&FolderView { tracks, results, min_effect, .. }: &FolderView<'_>) -> Self {
        let mut alarm = Self::default();
        for track in tracks {
            alarm.add(track, News::of(track, &results.swept, min_effect), results);
        }
        alarm
    }

    fn add(&mut self, track: &Track<'_>, news: News, results: &Results) {
        let has_own_metric = |row: &&Arc<Row>| row.metric_names().iter().any(|name| !OF_ANY_PROCESS.contains(name));
        let with_own_metric: HashSet<&str> =
            track.line.iter().filter(has_own_metric).map(|row| row.workload.as_str()).collect();
        let counts = |cell: &str, metric: &str| ![CPU_S, WALL_S].contains(&metric) || !with_own_metric.contains(cell);
        let is_worse = |cell: &str, metric: &str, change: f64| results.metric(cell, metric).sign() * change > 0.0;

        let placed = |row: &Arc<Row>| (row.clone(), on_machine(&row.workload, track.machine.as_deref()));
        self.broken.extend(news.broken.iter().map(placed));
        for step in news.trends.steps {
            if is_worse(&step.workload, &step.metric, step.change) {
                let list = if counts(&step.workload, &step.metric) { &mut self.worse } else { &mut self.uncounted };
                list.steps.push(step);
            }
        }
        for slope in news.trends.slopes {
            if is_worse(&slope.workload, &slope.metric, slope.size.change) {
                let list = if counts(&slope.workload, &slope.metric) { &mut self.worse } else { &mut self.uncounted };
                list.slopes.push(slope);
            }
        }
        let mut unreported = Vec::from_iter(self.worse.steps.iter().filter(|step| step.machine == track.machine));
        for bisection in track.bisections.iter().rev() {
            let count = unreported.len();
            unreported
                .retain(|step| !bisection.names(Pair { older: &step.previous, newer: &step.revision }, &step.workload));
            self.bisections.extend((unreported.len() < count).then(|| Bisection::clone(bisection)));
        }
    }

    pub fn is_raised(&self) -> bool {
        !self.worse.steps.is_empty() || !self.worse.slopes.is_empty() || !self.broken.is_empty()
    }

    pub fn text(&self) -> String {
        let verdict = if self.is_raised() { "a regression:" } else { "no regression" };
        let mut lines = vec![format!("the newest sweep added {verdict}")];
        lines.extend(trends::step_list(&self.worse.steps));
        lines.extend(trends::slope_list(&self.worse.slopes));
        for (row, place) in &self.broken {
            lines.push(format!("  {}\n    {} in {}", row.revision, row.status(), place));
        }
        let uncounted = [trends::step_list(&self.uncounted.steps), trends::slope_list(&self.uncounted.slopes)];
        if uncounted.iter().any(Option::is_some) {
            lines.push("not counted, since the workload has figures of its own:".to_owned());
            lines.extend(uncounted.into_iter().flatten());
        }
        lines.join("\n")
    }

    /// Markdown whose first line is a title: all that is new, and the bug report of each search.
    pub fn issue(&self, results: &Results) -> String {
        let step = |step: &ChangePoint| {
            format!("{} {} since {}", step.label(), trends::size(step.levels.older, step.change), step.revision.short())
        };
        let slope =
            |slope: &Slope| format!("{} {} up to {}", slope.label(), percent(slope.size.change), slope.to.short());
        let broken = self.broken.first().map(|(row, place)| format!("{place} fails at {}", row.revision.short()));
        let slower = self.worse.steps.first().map(step).or_else(|| self.worse.slopes.first().map(slope));
        let title =
            markdown::text(&format!("Regression: {}", Vec::from_iter(broken.into_iter().chain(slower)).join("; ")));
        let mut parts = vec![format!("# {title}"), markdown::block("text", &self.text())];
        parts.extend(self.bisections.iter().map(|each| bug_report::markdown(each, &results.explanations_of(each))));
        parts.join("\n\n") + "\n"
    }

    /// An object with the keys `change_points`, `slopes` and `failures`.
    pub fn json(&self) -> Value {
        let mut json = trends::json(&self.worse);
        json["failures"] = self.broken.iter().map(|(row, _)| super::sweep::row_json(row)).collect();
        json
    }
}
