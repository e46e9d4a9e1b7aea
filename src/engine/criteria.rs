//! The terms of one search.

use std::rc::Rc;

use super::cell::Cell;
use crate::record::metric::Metric;

/// What a search is to judge by.
#[derive(Clone)]
pub struct Criteria {
    pub cell: Rc<Cell>,
    pub metric: Metric,
    /// Relative: 0.05 is 5%.
    pub min_effect: f64,
}

impl Criteria {
    /// For the cell's own metric.
    pub fn new(cell: &Rc<Cell>, min_effect: f64) -> Self {
        Self { cell: cell.clone(), metric: cell.metric.clone(), min_effect }
    }
}
