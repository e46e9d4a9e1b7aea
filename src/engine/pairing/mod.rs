//! Runs two builds against each other: back to back, or in lockstep where that has proved itself.

mod choice;
mod duel;
mod figures;
mod habits;
mod lockstep;
mod obstacles;
mod proof;
mod sweep;

pub use choice::Pairings;
