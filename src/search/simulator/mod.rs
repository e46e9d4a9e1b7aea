//! Plays the searches against made-up histories. `scripts/bench-search.sh` runs the full tables.

mod bisections;
mod comparisons;
mod properties;
mod tables;
mod world;
