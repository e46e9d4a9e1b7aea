#!/usr/bin/env bash
# Plays the bisection against made-up histories on a recording of real noise,
# prints the table in docs/benchmarks.md, and fails if a target is missed.
# TRIALS (1000) and SCENARIO (part of a row's name) narrow it.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo test --release --lib search::simulator::benchmark -- --ignored --nocapture
