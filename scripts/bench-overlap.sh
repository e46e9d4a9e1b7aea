#!/usr/bin/env bash
# Times a sweep on TARGET whose builds and runs are equally long, against the sum of them all.
#
#     bench-overlap.sh LLAMATRACK TARGET [COMMITS] [SECONDS]
#
# Both only sleep, so that the figure shows how well they overlap, and not how many cores the machines have.
set -euo pipefail
llamatrack=$(realpath "${1:?usage: bench-overlap.sh LLAMATRACK TARGET [COMMITS] [SECONDS]}")
target=$2 commits=${3:-40} seconds=${4:-10}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git init --quiet repo
cd repo
for number in $(seq "$commits"); do
    echo "$number" >number
    git add number
    git -c user.name=bench -c user.email=bench@example.invalid commit --quiet --message "step $number"
done

SECONDS=0
"$llamatrack" sweep --on "$target" --build-cmd "sleep $seconds" --run-cmd "sleep $seconds" --runs 1 \
    --cache-dir "$work/cache" --out "$work/results" >&2
awk -v took=$SECONDS -v sum=$((2 * commits * seconds)) \
    'BEGIN { printf "%d s for %d s of builds and runs: %.2f\n", took, sum, took / sum }'
