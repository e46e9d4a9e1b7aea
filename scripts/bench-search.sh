#!/usr/bin/env bash
# Plays the searches against made-up histories and machines,
# prints the tables in docs/benchmarks.md, and fails if a target is missed.
# TRIALS (1000; 5000 for check) and SCENARIO (part of a row's name) narrow it.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo test --release --lib search::simulator -- --ignored --nocapture --test-threads 1
