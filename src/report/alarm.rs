//! The regressions among what the newest sweep added, for `report --fail-on-regression`.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use super::trends;
use crate::analysis::{News, Trends};
use crate::record::Row;
use crate::record::metric::{CPU_S, OF_ANY_PROCESS, WALL_S};
use crate::store::Results;

/// What the newest sweep made worse.
pub struct Alarm {
    worse: Trends,
    broken: Vec<Arc<Row>>,
    /// Regressions in the times of a whole process, where its cell has better figures of its own.
    uncounted: Trends,
}

impl Alarm {
    pub fn new(news: News, line: &[&Row], results: &Results) -> Self {
        let has_own_metric = |row: &&&Row| row.metric_names().iter().any(|name| !OF_ANY_PROCESS.contains(name));
        let with_own_metric: HashSet<&str> =
            line.iter().filter(has_own_metric).map(|row| row.workload.as_str()).collect();
        let counts = |cell: &str, metric: &str| ![CPU_S, WALL_S].contains(&metric) || !with_own_metric.contains(cell);
        let is_worse = |cell: &str, metric: &str, change: f64| results.metric(cell, metric).sign() * change > 0.0;

        let mut alarm = Self { worse: Trends::default(), broken: news.broken, uncounted: Trends::default() };
        for step in news.trends.steps {
            if is_worse(&step.workload, &step.metric, step.change) {
                let list = if counts(&step.workload, &step.metric) { &mut alarm.worse } else { &mut alarm.uncounted };
                list.steps.push(step);
            }
        }
        for slope in news.trends.slopes {
            if is_worse(&slope.workload, &slope.metric, slope.size.change) {
                let list = if counts(&slope.workload, &slope.metric) { &mut alarm.worse } else { &mut alarm.uncounted };
                list.slopes.push(slope);
            }
        }
        alarm
    }

    pub fn is_raised(&self) -> bool {
        !self.worse.steps.is_empty() || !self.worse.slopes.is_empty() || !self.broken.is_empty()
    }

    pub fn text(&self) -> String {
        let verdict = if self.is_raised() { "a regression:" } else { "no regression" };
        let mut lines = vec![format!("the newest sweep added {verdict}")];
        lines.extend(trends::step_list(&self.worse.steps));
        lines.extend(trends::slope_list(&self.worse.slopes));
        for row in &self.broken {
            lines.push(format!("  {}\n    {} in {}", row.revision, row.status(), row.workload));
        }
        let uncounted = [trends::step_list(&self.uncounted.steps), trends::slope_list(&self.uncounted.slopes)];
        if uncounted.iter().any(Option::is_some) {
            lines.push("not counted, since the workload has figures of its own:".to_owned());
            lines.extend(uncounted.into_iter().flatten());
        }
        lines.join("\n")
    }

    /// An object with the keys `change_points`, `slopes` and `failures`.
    pub fn json(&self) -> Value {
        let mut json = trends::json(&self.worse);
        json["failures"] = self.broken.iter().map(|row| super::sweep::row_json(row)).collect();
        json
    }
}
