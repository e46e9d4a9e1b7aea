#!/usr/bin/env bash
# Times one CPU-bound program through llamatrack and through hyperfine, interleaved, and prints their ratio.
# Needs git, cc, jq, hyperfine and llamatrack on the PATH. ROUNDS (100) sets the number of pairs.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
# A chain of divisions waits on itself, so a neighbour on the same core barely slows it.
echo 'int main(void) { double x = 2; for (long i = 0; i < 150000000; i++) x = 1 + 3 / x; return x == 0; }' >spin.c
cc -O1 spin.c -o spin
git init --quiet repo
git -C repo -c user.name=a -c user.email=a@example.invalid commit --quiet --allow-empty --message start

ours() { llamatrack sweep --repo repo --out "out-$1" --cache-dir cache --runs 1 --run-cmd "exec $work/spin" --json 2>/dev/null | jq '.rows[0].metrics.wall_s'; }
theirs() { hyperfine --shell=none --runs 1 --export-json times.json ./spin >/dev/null 2>&1 && jq '.results[0].mean' times.json; }
for round in $(seq "${ROUNDS:-100}"); do
    if ((round % 2)); then a=$(ours "$round") b=$(theirs); else b=$(theirs) a=$(ours "$round"); fi
    jq --null-input "$a / $b"
done | jq --slurp --raw-output 'sort | (length / 2) as $middle | (length | sqrt) as $reach
    | "llamatrack / hyperfine: median \(.[$middle | floor]), 95% interval \(.[$middle - $reach | floor]) to \(.[$middle + $reach | floor])"'
