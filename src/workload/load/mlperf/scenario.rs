//! The ways in which LoadGen sends requests.

/// A scenario of MLPerf Inference that llamatrack can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scenario {
    SingleStream,
    Offline,
    Server,
}
