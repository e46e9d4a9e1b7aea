//! Follows a run's resident memory by its kinds, and says when one side outgrew the other.

use std::ffi::OsString;
use std::fs;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use crate::record::explanation::MemoryChange;
use crate::record::metric::{LOAD_MS, PEAK_RSS_KB};
use crate::record::{Pair, Sample, Side};
use crate::system::process::platform::{IS_LINUX, MEMORY_KINDS, resident_kb};

const TICK: Duration = Duration::from_millis(10);
/// Peaks differ if they are apart by this share of the lower one, and by `LEAST_KB`.
const LEAST_SHARE: f64 = 0.02;
const LEAST_KB: u64 = 1024;
/// Leaves the pid in the file `$0`, and becomes the program.
const LEAVE_PID: &str = r#"echo $$ >"$0"; exec "$@""#;

/// The resident memory at one time of a run.
pub struct Point {
    ms: u64,
    total_kb: u64,
    /// It is known on Linux.
    kinds_kb: Option<[u64; 3]>,
}

/// Calls `run` with the words to put in front of the program, and follows that program meanwhile.
pub fn follow<T>(run: impl FnOnce(Vec<OsString>) -> Result<T>) -> Result<(T, Vec<Point>)> {
    if !IS_LINUX {
        return Ok((run(Vec::new())?, Vec::new()));
    }
    let pid_file = &tempfile::NamedTempFile::new()?.into_temp_path();
    let (running, has_ended) = mpsc::channel::<()>();
    let watch = move || {
        let mut points = Vec::new();
        let mut followed: Option<(u32, Instant)> = None;
        while has_ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            let Some(pid) = fs::read_to_string(pid_file).ok().and_then(|pid| pid.trim().parse().ok()) else { continue };
            // A run that lost its last lines is made again.
            if followed.is_none_or(|(known, _)| known != pid) {
                followed = Some((pid, Instant::now()));
                points.clear();
            }
            if let (Some(kinds), Some((_, started))) = (resident_kb(pid), followed) {
                let ms = started.elapsed().as_millis() as u64;
                points.push(Point { ms, total_kb: kinds.iter().sum(), kinds_kb: Some(kinds) });
            }
        }
        points
    };
    std::thread::scope(|scope| {
        let watcher = scope.spawn(watch);
        let outcome = run(vec!["sh".into(), "-c".into(), LEAVE_PID.into(), pid_file.as_os_str().to_owned()]);
        drop(running);
        Ok((outcome?, watcher.join().map_err(|_| anyhow!("the thread that follows memory panicked"))?))
    })
}

/// The memory of one run.
pub struct Course {
    points: Vec<Point>,
    peak_kb: u64,
    load_ms: Option<f64>,
}

impl Course {
    /// Without `points`, it has the coarser ones that every run has.
    pub fn new(mut points: Vec<Point>, run: &Sample) -> Self {
        if points.is_empty() {
            points.extend(run.rss_trace.iter().map(|&[ms, total_kb]| Point { ms, total_kb, kinds_kb: None }));
        }
        let peak_kb = run.metrics.get(PEAK_RSS_KB).map_or(0, |kb| *kb as u64);
        Self { points, peak_kb, load_ms: run.metrics.get(LOAD_MS).copied() }
    }

    fn highest(&self) -> Option<&Point> {
        self.points.iter().max_by_key(|point| point.total_kb)
    }
}

/// How the peaks differ, if every run of one side is clearly above every run of the other.
/// The error is a note for the user, where the peak was too brief to be seen.
pub fn change(runs: Pair<Vec<&Course>>) -> Result<Option<MemoryChange>, &'static str> {
    let is_above = |high: &Course, low: &Course| {
        high.peak_kb >= low.peak_kb + LEAST_KB && high.peak_kb as f64 >= low.peak_kb as f64 * (1.0 + LEAST_SHARE)
    };
    let is_larger =
        |side: &Side| runs[*side].iter().all(|own| runs[side.other()].iter().all(|other| is_above(own, other)));
    let Some(larger) = Side::BOTH.into_iter().find(is_larger) else { return Ok(None) };
    let (Some(older), Some(newer)) = (runs.older.last(), runs.newer.last()) else { return Ok(None) };
    let run = Pair { older, newer };
    let (level, excess) = (run[larger.other()].peak_kb, run[larger].peak_kb - run[larger.other()].peak_kb);
    let reaches = |tenths: u64| run[larger].points.iter().find(|point| point.total_kb >= level + excess * tenths / 10);
    let (Some(from), Some(until), Some(end)) = (reaches(1), reaches(9), run[larger].points.last()) else {
        return Err("the peaks of memory differ, but the higher one was too brief to be looked into");
    };
    let mut kinds = Vec::new();
    if let Pair { older: Some(older), newer: Some(newer) } = run.map(|run| run.highest()?.kinds_kb) {
        for (index, (_, name)) in MEMORY_KINDS.iter().enumerate() {
            if older[index].abs_diff(newer[index]) >= excess / 10 {
                kinds.push(((*name).to_owned(), Pair { older: older[index], newer: newer[index] }));
            }
        }
    }
    Ok(Some(MemoryChange {
        peak_kb: run.map(|run| run.peak_kb),
        kinds,
        from_ms: from.ms,
        until_ms: until.ms,
        run_ms: end.ms,
        load_ms: run[larger].load_ms,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Anonymous and file-backed MiB, every 100 ms.
    fn course(levels: &[[u64; 2]]) -> Course {
        let point = |(index, [anonymous, files]): (usize, &[u64; 2])| Point {
            ms: 100 * index as u64,
            total_kb: 1024 * (anonymous + files),
            kinds_kb: Some([1024 * anonymous, 1024 * files, 0]),
        };
        let points = Vec::from_iter(levels.iter().enumerate().map(point));
        Course { peak_kb: points.iter().map(|point| point.total_kb).max().unwrap(), points, load_ms: None }
    }

    #[test]
    fn growth_has_its_kind_and_its_time_whichever_side_is_larger() {
        let (small, large) =
            (course(&[[1, 1], [10, 5], [10, 5]]), course(&[[1, 1], [10, 5], [10, 40], [10, 105], [9, 9]]));
        let grown = change(Pair { older: vec![&small], newer: vec![&large] }).unwrap().unwrap();
        assert_eq!(grown.kinds, [("mapped files".to_owned(), Pair { older: 5 * 1024, newer: 105 * 1024 })]);
        assert_eq!((grown.from_ms, grown.until_ms, grown.run_ms), (200, 300, 400));
        assert_eq!(change(Pair { older: vec![&large], newer: vec![&small] }).unwrap().unwrap().until_ms, 300);
        assert_eq!(change(Pair { older: vec![&small, &large], newer: vec![&large, &large] }), Ok(None));
    }
}
