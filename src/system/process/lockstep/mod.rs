//! A launcher's part in lockstep: it stops and continues its job, and keeps the job's clock.

mod clock;
mod credit;
mod pacer;
mod watch;

pub use clock::is_supported;
pub use pacer::{Pace, Pacer, Progress, Wake};
