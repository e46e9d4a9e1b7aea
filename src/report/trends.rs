//! Steps and slopes, in words and as JSON.

use serde_json::{Value, json};

use super::layout::figure;
use crate::analysis::{ChangePoint, Slope, Trends};
use crate::record::{counted, percent, tidy};

/// No percentage describes a move from 0.
pub fn size(before: f64, change: f64) -> String {
    if before == 0.0 { "from 0".to_owned() } else { percent(change) }
}

pub fn levels(step: &ChangePoint) -> String {
    format!("{} to {}", figure(step.levels.older), figure(step.levels.newer))
}

/// How a step was found, and how sure its place is.
pub fn certainty(step: &ChangePoint) -> String {
    let suspects = step.revision.position.saturating_sub(step.previous.position) as usize;
    let found_by = step.score.map_or("bisect".into(), |score| format!("sweep ({:.0}σ)", score.min(99.0)));
    if suspects > 1 && step.revision.date.is_some() {
        format!("{found_by}, 1 of {}", counted(suspects, "commit"))
    } else {
        found_by
    }
}

/// Where a slope lies.
pub fn extent(slope: &Slope) -> String {
    let commits = slope.to.position.saturating_sub(slope.from.position) as usize;
    format!("a slope over {}, {}..{}", counted(commits, "commit"), slope.from.short(), slope.to.short())
}

/// An object with the keys `change_points` and `slopes`.
pub fn json(trends: &Trends) -> Value {
    json!({
        "change_points": trends.steps.iter().map(step_json).collect::<Vec<_>>(),
        "slopes": trends.slopes.iter().map(slope_json).collect::<Vec<_>>(),
    })
}

fn step_json(step: &ChangePoint) -> Value {
    json!({
        "commit": step.revision.id,
        "metric": step.metric,
        "change": step.change,
        "interval": step.interval,
        "score": step.score,
        "bisected": step.score.is_none(),
        "before": step.levels.older,
        "after": step.levels.newer,
        "previous": step.previous.id,
        "subject": step.revision.subject,
        "workload": step.workload,
    })
}

fn slope_json(slope: &Slope) -> Value {
    json!({
        "from": slope.from.id,
        "to": slope.to.id,
        "metric": slope.metric,
        "change": slope.size.change,
        "interval": slope.size.interval,
        "score": slope.size.sigmas,
        "before": tidy(slope.size.before),
        "after": tidy(slope.size.after),
        "workload": slope.workload,
    })
}
