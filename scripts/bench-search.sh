#!/usr/bin/env bash
# Plays the searches against made-up histories and machines, and prints the tables in docs/benchmarks.md.
# It fails if a target is missed, or if a score differs from its snapshot in fixtures/search.
# UPDATE_SNAPSHOTS=1 writes those anew. TRIALS and SCENARIO (part of a row's name) narrow the tables.
set -euo pipefail
cd "$(dirname "$0")/.."
simulator=$(cargo rustc --locked --test simulator --message-format json-render-diagnostics \
    -- -C opt-level=3 -C debug-assertions=off -C overflow-checks=off |
    sed -n 's/.*"executable":"\([^"]*simulator-[^"]*\)".*/\1/p')
WHOLE_TABLES=1 "$simulator" --nocapture --test-threads 1 table_of_
