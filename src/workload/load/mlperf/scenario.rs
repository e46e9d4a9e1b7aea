//! The ways in which LoadGen sends requests.

/// A scenario of MLPerf Inference that llamatrack can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scenario {
    SingleStream,
    Offline,
    Server,
}

impl Scenario {
    /// As LoadGen spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::SingleStream => "SingleStream",
            Self::Offline => "Offline",
            Self::Server => "Server",
        }
    }
}
