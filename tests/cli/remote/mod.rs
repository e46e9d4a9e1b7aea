//! `--on`, against a real sshd and a real adbd. These tests need root.

mod figures;
mod garage;
mod links;
mod programs;
mod surroundings;
