//! What is stored of a measurement, and the one rule for which figures compare. It does no I/O.

pub mod cell;
mod comparable;
mod container;
mod device;
mod digest;
pub mod explanation;
mod judged;
pub mod metric;
pub mod number;
mod pair;
mod pairing;
mod revision;
mod row;
mod run;
pub mod seam;
mod setup;
mod shard;
mod text;
pub mod verdict;

pub use comparable::{Comparable, Conditions, Part, comparable};
pub use container::Container;
pub use device::DeviceUse;
pub use digest::digest;
pub use judged::{Judged, StoredVerdict, TestVerdict, gravest_of};
pub use metric::{Metrics, Quirk};
pub use number::tidy;
pub use pair::{Pair, Side};
pub use pairing::{Beside, Pairing};
pub use revision::{Edit, RevisionInfo, RevisionKind, short};
pub use row::{Row, Scale};
pub use run::{Done, DuelId, InvocationId, Purpose, Run, Sample, Status};
pub use setup::{BUILD_TOOLS, BuildMethod, BuildSetup, MachineId, ModelId, RunSetup, Setup, SetupText, SetupValues};
pub use shard::{Shard, Swept};
pub use text::{clipped, counted, did_you_mean, one_line, percent, quoted, split_words, without_nan};
