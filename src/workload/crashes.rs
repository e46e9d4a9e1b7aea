//! Finds a crash that a script has outlived. Only the script's own shell sees it, and says so.

use std::sync::LazyLock;

use regex::Regex;

/// The C library's names for the signals of a fault. A script may well kill or terminate a job of its own.
const FAULTS: &str = "Segmentation fault|Aborted|Abort trap|Bus error|Illegal instruction|Floating.point exception|Trace/breakpoint trap";

/// The fault that a shell reports in `output`.
pub fn reported(output: &str) -> Option<&str> {
    static REPORT: LazyLock<Regex> = LazyLock::new(|| {
        // `bash` puts the place and the process first. `dash` gives only the name, maybe after a row of dots.
        let forms = format!(r"(?m): line [0-9]+: +[0-9]+ ({FAULTS})|(?:^|[^ \n])({FAULTS})(?: \(core dumped\))?$");
        Regex::new(&forms).expect("a valid pattern")
    });
    let found = REPORT.captures(output)?;
    Some(found.get(1).or(found.get(2))?.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shells_report_is_a_crash_and_prose_is_not() {
        for report in [
            "took 1\nSegmentation fault (core dumped)\n",
            "....Aborted\n",
            "run.sh: line 4: 12126 Floating point exception./bench",
            "./run.sh: line 2:   811 Abort trap: 6           ./bench",
        ] {
            assert!(reported(report).is_some(), "{report}");
        }
        for prose in ["fix a Segmentation fault\n", "Aborted requests: 0\n", "run.sh: line 2: 81 Killed  sleep 9"] {
            assert_eq!(reported(prose), None);
        }
    }
}
