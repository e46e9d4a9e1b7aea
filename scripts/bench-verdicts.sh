#!/usr/bin/env bash
# Runs one bisect, compare or check several times, each into an empty results folder, and prints a line for each.
# Needs jq and llamatrack on the PATH. TRIES (10) sets the number.
# SEED_JOURNAL names a journal file to start each folder with, such as one that knows which commits do not build.
set -euo pipefail
command=${1:?usage: bench-verdicts.sh COMMAND [FLAGS]}
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for try in $(seq "${TRIES:-10}"); do
    mkdir -p "$work/$try/journal"
    [[ -z ${SEED_JOURNAL:-} ]] || cp "$SEED_JOURNAL" "$work/$try/journal/"
    started=$(date +%s.%N)
    llamatrack "$command" --out "$work/$try" --seed "$try" --json "$@" >"$work/verdict.json" 2>"$work/log" || true
    jq --raw-output --arg started "$started" '[.verdict, ([.culprits[]?.commits[][:9]] | join(",")),
        "\((.change // .culprits[0]?.change // 0) * 1000 | round / 10)%", .pairing, "\(.runs) runs",
        "\(now - ($started | tonumber) | round) s"] | join("\t")' "$work/verdict.json"
    [[ -s $work/verdict.json ]] || cat "$work/log"
done
