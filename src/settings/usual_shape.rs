//! Which synthetic model a results folder gets when none is asked for.

use std::sync::Arc;

use crate::llama::model::Shape;
use crate::record::{Container, Purpose, Row};

/// The demo's own name keeps its rows apart from real ones in the same folder.
pub const DEMO_WORKLOAD: &str = "demo";

/// `quick` for a folder that is new or began with it, and else `deep`, so that stored runs stay of use.
/// Imports and the demo leave a folder new.
pub fn usual_shape(rows: &[Arc<Row>]) -> Shape {
    let mut is_new = true;
    let mut earliest = None;
    for row in rows {
        let Some(run) = row.all_runs().find(|run| run.purpose != Purpose::Imported) else { continue };
        // Journal format 1 has only words for a setup, and is older than `quick`.
        if row.setup.text_only.is_some() {
            return Shape::DEEP;
        }
        is_new &= row.workload == DEMO_WORKLOAD;
        let Some(preset) = row.setup.model.as_ref().and_then(|model| preset_named(&model.name)) else { continue };
        if earliest.is_none_or(|(time, _)| run.time < time) {
            earliest = Some((run.time, preset));
        }
    }
    match earliest {
        Some((_, preset)) => preset,
        None if is_new => Shape::QUICK,
        None => Shape::DEEP,
    }
}

/// Which of the two presets has a model of this name, in any era.
fn preset_named(name: &str) -> Option<Shape> {
    [Shape::DEEP, Shape::QUICK].into_iter().find(|preset| {
        let early = preset.in_container(Container::Unversioned);
        let first = Shape { width: Shape::WIDE.width, layers: Shape::WIDE.layers, ..early };
        [*preset, early, first].iter().any(|shape| shape.model_name() == name)
    })
}
