//! One table, or one block of timings, before it is known whose it is.

use super::found::Found;

/// What printed a piece, which decides where its build may be named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// `llama-bench`'s table, which has its build below it.
    BenchTable,
    /// All the results of one call of a program.
    WholeCall,
    /// One of the many requests that a server or a chat may log.
    Request,
}

/// Runs that a program printed together.
pub struct Piece {
    pub first_line: usize,
    pub last_line: usize,
    pub shape: Shape,
    /// Each has its commit if its own row names one.
    pub runs: Vec<Found>,
    /// The build number that its rows give.
    pub build_number: Option<u64>,
    pub prompt_tokens: Option<u64>,
}

impl Piece {
    /// A piece of one run, which starts on that run's line.
    pub fn of_run(run: Found, last_line: usize, shape: Shape) -> Self {
        Self { first_line: run.line, last_line, shape, runs: vec![run], build_number: None, prompt_tokens: None }
    }
}
