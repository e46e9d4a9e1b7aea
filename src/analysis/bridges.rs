//! Joins the parts of a sweep that had to change its model or its build system, by a commit that ran with both.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::record::{Conditions, Part, Purpose, Row, Scale, Setup, SetupValues, comparable};

/// `line` with each such commit once, and the part that ends earlier on the scale of the other.
pub fn cross(line: Vec<Arc<Row>>) -> Vec<Arc<Row>> {
    let mut cells: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (index, row) in line.iter().enumerate().filter(|(_, row)| row.failure().is_none()) {
        cells.entry(&row.workload).or_default().push(index);
    }
    let mut joined = line.clone();
    let mut is_kept = vec![true; line.len()];
    for cell in cells.values() {
        for pair in cell.windows(2).filter(|pair| is_bridge(&line[pair[0]], &line[pair[1]])) {
            let mut sides = [pair[0], pair[1]];
            sides.sort_by_key(|side| cell.iter().rposition(|index| joined[*index].setup == joined[*side].setup));
            let [old, new] = sides;
            if joined[old].setup != joined[new].setup {
                carry_over(&mut joined, cell, old, new);
            }
            is_kept[old] = false;
        }
    }
    joined.into_iter().zip(is_kept).filter_map(|(row, is_kept)| is_kept.then_some(row)).collect()
}

/// One call measures a cell's commit twice only to make a bridge.
fn is_bridge(a: &Row, b: &Row) -> bool {
    let is_in_both = |call| b.good_runs().any(|run| run.invocation == call);
    a.revision == b.revision && a.good_runs().any(|run| run.purpose == Purpose::Sweep && is_in_both(run.invocation))
}

/// Puts the rows of `cell` that did the work of the row `old` on the scale of the row `new`.
fn carry_over(line: &mut [Arc<Row>], cell: &[usize], old: usize, new: usize) {
    let (old, new) = (line[old].clone(), line[new].clone());
    let scale_of = |row: &Row| row.scale.unwrap_or_default();
    let ratio = |(metric, figure): (String, f64)| Some((new.median(&metric)? / figure, metric));
    let mut ratios = Vec::from_iter(old.medians().into_iter().filter_map(ratio));
    ratios.retain(|(ratio, _)| ratio.is_finite() && *ratio > 0.0);
    let first_batch = cell.iter().map(|index| scale_of(&line[*index]).batch + 1).max().unwrap_or_default();
    for index in cell.iter().copied() {
        let mut row = Row::derived_from(&line[index]);
        let mut scale = scale_of(&row);
        if comparable(Conditions::of(&row.setup), Conditions::of(&old.setup), None).holds_apart_from(&[Part::Container])
        {
            ratios.iter().for_each(|(ratio, metric)| row.multiply(metric, *ratio));
            scale = Scale { batch: first_batch + scale.batch, parent: first_batch + scale.parent, ..scale };
            if scale.references.is_none() {
                scale = Scale { references: Some(1), inherited: 1, parent: scale_of(&new).batch, ..scale };
            }
            if row.setup == old.setup && scale.group == scale_of(&old).group {
                (row.setup, scale.group) = (new.setup.clone(), scale_of(&new).group);
            } else {
                // An older container, or a part that is not tied, keeps its seam.
                let container = if row.setup.container == old.setup.container { &*new } else { &row }.setup.container;
                row.setup = Setup::new(SetupValues { container, ..SetupValues::clone(&new.setup) });
                scale.group += first_batch + scale_of(&new).group;
            }
        }
        row.scale = Some(scale);
        line[index] = Arc::new(row);
    }
}
