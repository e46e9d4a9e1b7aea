#!/usr/bin/env bash
# Times each command that reads a history or a results folder, on generated histories of 5,000 and 50,000 commits.
# Needs git, jq, GNU time and llamatrack on the PATH.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export LLAMATRACK_CACHE_DIR=$work/cache

timed() {
    env time --format "$1: %U s user, %S s system, %e s wall, %M KB" llamatrack "${@:2}" 2>&1 >/dev/null | tail -n 1
}

for commits in 5000 50000; do
    repo=$work/$commits out=$work/$commits-results
    git init --quiet --bare --initial-branch=master "$repo"
    seq "$commits" | awk '{
        printf "commit refs/heads/master\ncommitter a <a@example.invalid> %d +0000\ndata <<END\nchange %d\nEND\n", 1700000000 + $1, $1
        printf "M 644 inline src/%d.c\ndata <<END\n%d\nEND\n", $1 % 20, $1
    }' | git -C "$repo" fast-import --quiet
    sweep=(sweep --repo "$repo" --out "$out" --runs 1 --paths src --run-cmd true)
    timed "plan $commits" "${sweep[@]}" --dry-run

    # One real run, copied to every commit with some noise, stands for a finished sweep.
    # Its step is in a metric that is not judged, since a sweep would try to confirm any other.
    llamatrack "${sweep[@]}" --from HEAD >/dev/null 2>&1
    journal=$(echo "$out"/journal/*.jsonl)
    run=$(jq --compact-output 'select(.run)' "$journal")
    git -C "$repo" rev-list --reverse HEAD~1 | jq --raw-input --compact-output --argjson line "$run" '
        . as $id | input_line_number as $n | $line | .run.commit += {id: $id, position: ($n - 1)} | .run.code = $id
        | .run.metrics |= map_values(. * (1 + ($n * $n | sin) / 50))
        | .run.metrics.cpu_s *= (if $n > 3000 then 1.2 else 1 end)' >>"$journal"
    timed "resume $commits" "${sweep[@]}"
    for format in html xlsx markdown; do
        timed "report as $format $commits" report --out "$out" --format "$format"
    done
    timed "status $commits" status --out "$out"
    timed "merge $commits" merge "$out" --out "$out-merged"
    timed "import $commits" import "$out/results.csv"

    # The largest number in the tree is that of the commit, so the cost doubles at one of them.
    levels=(--repo "$repo" --regex 'cost=(\d+)' --run-cmd "sort -n src/* | awk 'END { print (\$1 > 3000 ? 200 : 100) }'")
    timed "bisect $commits" bisect "master~$((commits - 1))" master "${levels[@]}" --out "$out-bisect"
    timed "compare $commits" compare "master~$((commits - 1))" master "${levels[@]}" --out "$out-compare"
done
