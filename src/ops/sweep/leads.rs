//! Picks the stretches of a swept line in which a search should look for steps.

use std::ops::Range;

use crate::analysis::Trends;
use crate::analysis::series::is_large_enough;
use crate::record::metric::log_change;
use crate::record::{Comparable, Pair, Part, RevisionInfo, Row, comparable};

/// A stretch of one metric that seems to hold a change.
#[derive(Clone, Copy)]
pub struct Lead<'r> {
    /// What is to be searched.
    pub piece: Pair<&'r RevisionInfo>,
    /// Where in that the line puts the change.
    pub place: Pair<&'r RevisionInfo>,
    /// The size of its logarithm.
    pub weight: f64,
}

/// The rows of one cell that have one metric, oldest first. A search cannot read a figure below 0, so a line with
/// one has no points.
pub struct Points<'r> {
    rows: Vec<&'r Row>,
    metric: &'r str,
}

impl<'r> Points<'r> {
    pub fn new(line: &[&'r Row], metric: &'r str) -> Self {
        let mut rows = Vec::from_iter(line.iter().copied().filter(|row| row.median(metric).is_some()));
        if rows.iter().any(|row| row.median(metric) < Some(0.0)) {
            rows.clear();
        }
        Self { rows, metric }
    }

    fn ends(&self, places: &Range<usize>) -> Pair<&'r RevisionInfo> {
        Pair { older: &self.rows[places.start].revision, newer: &self.rows[places.end].revision }
    }

    fn sides(&self, gap: usize) -> Pair<&'r Row> {
        Pair { older: self.rows[gap], newer: self.rows[gap + 1] }
    }

    fn verdict(&self, gap: usize) -> Comparable {
        let Pair { older, newer } = self.sides(gap).map(Row::conditions);
        comparable(older, newer, Some(self.metric))
    }

    /// The neighbours whose medians differ by what `least` makes of the older one.
    ///
    /// In a thinned line most gaps may be steps, which leaves a fit nothing to tell the noise by.
    /// With `needs_proof`, no run of one side may come near those of the other, and no seam may lie between them.
    pub fn jumps(&self, least: impl Fn(f64) -> f64, needs_proof: bool) -> Vec<Lead<'r>> {
        let jump = |gap: usize| {
            let sides = self.sides(gap);
            let Pair { older, newer } = sides.map(|row| row.median(self.metric)).transpose()?;
            let size = log_change(self.metric, older, newer);
            let is_proved = || {
                let runs = sides.map(|row| row.values(self.metric));
                let is_apart = |old: &f64, new: &f64| log_change(self.metric, *old, *new) / size > 0.5;
                runs.older.len().min(runs.newer.len()) > 1
                    && runs.older.iter().all(|old| runs.newer.iter().all(|new| is_apart(old, new)))
                    && self.verdict(gap).holds_apart_from(&[Part::Container])
            };
            let ends = self.ends(&(gap..gap + 1));
            let is_jump = ends.older.id != ends.newer.id && is_large_enough(size.exp_m1(), least(older));
            (is_jump && (!needs_proof || is_proved())).then_some(Lead { piece: ends, place: ends, weight: size.abs() })
        };
        (0..self.rows.len().saturating_sub(1)).filter_map(jump).collect()
    }

    /// The proved jumps with only one point on a side, which a fit takes for a spike.
    pub fn jumps_at_ends(&self, least: impl Fn(f64) -> f64) -> Vec<Lead<'r>> {
        let is_one_point =
            |rows: &[&Row]| rows.iter().all(|row| row.median(self.metric) == rows[0].median(self.metric));
        let mut jumps = self.jumps(least, true);
        jumps.retain(|jump| {
            let place = self.rows.partition_point(|row| row.revision.position < jump.place.newer.position);
            let is_at_seam = place == 0 || !self.verdict(place - 1).differences().is_empty();
            !is_at_seam && (is_one_point(&self.rows[..place]) || is_one_point(&self.rows[place..]))
        });
        jumps
    }

    /// `jumps`, and the moves of `trends` that none of them lies in, the largest first.
    /// A move must be what `least` makes of the figure before it.
    ///
    /// Noise blurs where a move lies and hides a second one beside it. So its piece reaches to the next seam,
    /// or halfway to the next move.
    pub fn with_moves(&self, jumps: Vec<Lead<'r>>, trends: &Trends, least: impl Fn(f64) -> f64) -> Vec<Lead<'r>> {
        let place_of = |end: &RevisionInfo| self.rows.partition_point(|row| row.revision.position < end.position);
        let places = |ends: Pair<&RevisionInfo>| place_of(ends.older)..place_of(ends.newer);
        let taken = Vec::from_iter(jumps.iter().map(|jump| places(jump.place)));
        let mut moves = Vec::from_iter(trends.moves_of(self.metric).map(|(ends, weight)| (places(ends), weight)));
        moves.retain(|(own, _)| {
            !own.is_empty() && taken.iter().all(|jump| jump.end <= own.start || own.end <= jump.start)
        });
        moves.retain(|(own, weight)| {
            self.rows[own.start].median(self.metric).is_some_and(|figure| weight.exp_m1() >= least(figure))
        });
        moves.sort_by_key(|(own, _)| own.start);

        let mut leads = jumps;
        for (number, (own, weight)) in moves.iter().enumerate() {
            let before = number.checked_sub(1).map(|earlier| moves[earlier].0.end.midpoint(own.start));
            let after = moves.get(number + 1).map(|(later, _)| own.end.midpoint(later.start));
            let is_free = |gap: &usize| {
                self.verdict(*gap).differences().is_empty() && !taken.iter().any(|jump| jump.contains(gap))
            };
            let start = (before.unwrap_or(0)..own.start).rev().take_while(is_free).last().unwrap_or(own.start);
            let end = (own.end..after.unwrap_or(self.rows.len() - 1)).take_while(is_free).last();
            let piece = start..end.map_or(own.end, |gap| gap + 1);
            leads.push(Lead { piece: self.ends(&piece), place: self.ends(own), weight: *weight });
        }
        leads.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        leads
    }
}
