//! The exit codes.

use crate::record::verdict::PairVerdict;

pub const DONE: u8 = 0;
pub const ERROR: u8 = 1;
pub const USAGE: u8 = 2;
pub const NO_CHANGE: u8 = 3;
pub const INCONCLUSIVE: u8 = 4;
pub const INTERRUPTED: u8 = 130;

// Those of `check` are what `git bisect run` understands. It takes 1 to 127 as "bad", so no error may use them.
const GOOD: u8 = 0;
const REGRESSED: u8 = 1;
pub const CANNOT_TELL: u8 = 125;
pub const ABORT: u8 = 128;

/// The code for the verdict on a pair. `check` asks only whether the newer side is worse.
pub fn of_pair(verdict: PairVerdict, is_check: bool) -> u8 {
    let (of_check, of_others) = match verdict {
        _ if verdict.is_undecided() => (CANNOT_TELL, INCONCLUSIVE),
        _ if verdict.is_worse() => (REGRESSED, DONE),
        _ if verdict.is_better() => (GOOD, DONE),
        _ => (GOOD, NO_CHANGE),
    };
    if is_check { of_check } else { of_others }
}
