//! The lines by which two runs' logs differ, as far as they could bear on a change.

use std::collections::HashSet;

use regex::regex;

use super::facts::Facts;
use super::log;
use crate::record::explanation::{Difference, DifferenceKind};
use crate::record::{Pair, Side, clipped};

const MOST_LINES: usize = 12;
const LONGEST_LINE: usize = 240;

/// The lines that only one of `logs` has, in their order. Of too many, those with a value that changed are kept.
pub fn lines(logs: Pair<&str>) -> Pair<Vec<String>> {
    let facts = logs.map(Facts::of_log);
    let differences = Facts::differences(facts.as_ref().map(std::slice::from_ref));
    let lines = logs.map(steady_lines);
    Pair::from_fn(|side: Side| {
        let mut seen: HashSet<&String> = lines[side.other()].iter().collect();
        let own = Vec::from_iter(lines[side].iter().filter(|line| seen.insert(line)));
        let mut ranked =
            Vec::from_iter((0..own.len()).filter_map(|index| Some((rank(own[index], &differences)?, index))));
        if own.len() <= MOST_LINES || ranked.is_empty() {
            return own.into_iter().take(MOST_LINES).map(|line| clipped(line, LONGEST_LINE)).collect();
        }
        ranked.sort_unstable();
        ranked.truncate(MOST_LINES);
        ranked.sort_unstable_by_key(|(_, index)| *index);
        ranked.into_iter().map(|(_, index)| clipped(own[index], LONGEST_LINE)).collect()
    })
}

/// Lower for a line that says more, and `None` if it has none of `differences`.
fn rank(line: &str, differences: &[Difference]) -> Option<u8> {
    let facts = Facts::of_log(line);
    let rank = |difference: &Difference| match difference.kind {
        DifferenceKind::Buffer if difference.values.older.is_some() && difference.values.newer.is_some() => 0,
        DifferenceKind::Setting | DifferenceKind::Graph => 1,
        _ => 2,
    };
    differences.iter().filter(|difference| facts.has(difference)).map(rank).min()
}

/// Without the time in front of a line, rows of dots, and the lines that differ between any two runs.
fn steady_lines(log: &str) -> Vec<String> {
    let steady = log.lines().filter(|line| !log::differs_between_runs(line));
    let plain = steady.map(|line| regex!(r"^[0-9.]{10,} (?:[A-Z] )?").replace(line, "").trim_end().to_owned());
    plain.filter(|line| line.contains(char::is_alphanumeric)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_that_grew_is_kept_behind_any_number_of_reworded_lines() {
        let log = |wording: &str, dots: usize, mib: u32| {
            let chatter = String::from_iter((0..40).map(|index| format!("{wording}: tensor {index} is loaded\n")));
            format!("{}\n{chatter}kv: CPU KV buffer size = {mib}.00 MiB\n", ".".repeat(dots))
        };
        let found = lines(Pair { older: &log("load", 5, 90), newer: &log("loader", 6, 180) });
        assert_eq!(
            [found.older, found.newer],
            [["kv: CPU KV buffer size = 90.00 MiB"], ["kv: CPU KV buffer size = 180.00 MiB"]]
        );
        assert_eq!(lines(Pair { older: "...\nsame", newer: "....\nsame\nnew" }).newer, ["new"]);
    }
}
