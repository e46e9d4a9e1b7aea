#!/usr/bin/env bash
# Times each command that reads a history or a results folder, and the library's functions, on generated histories.
# It stops at the first that does not do its job. The arguments are the numbers of commits: 5,000 and 50,000 by default.
# Needs git, jq, perf, GNU time, llamatrack and examples/operations.rs (as `operations`) on the PATH.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export LLAMATRACK_CACHE_DIR=$work/cache
(($#)) || set -- 5000 50000

# timed NAME EXIT_CODE PATTERN COMMAND...
timed() {
    local code=0
    env time --quiet --output "$work/time" --format '%U %S %e %M' "${@:4}" >"$work/output" 2>&1 || code=$?
    if ((code != $2)) || ! grep --quiet --extended-regexp -- "$3" "$work/output"; then
        tail "$work/output" >&2
        echo "$1 on $commits commits should exit with $2 and print '$3'; it exited with $code" >&2
        exit 1
    fi
    awk -v name="$1" -v commits="$commits" \
        '{ printf "%-24s %6d commits %6.2f s CPU %6.2f s wall %5d MB\n", name, commits, $1 + $2, $3, $4 * 1024 / 1e6 }' "$work/time"
}

for commits; do
    repo=$work/$commits out=$work/$commits-results first=master~$((commits - 1)) step=$((commits * 3 / 5))
    git init --quiet --initial-branch=master "$repo"
    # The root takes over 4 KB, so that libgit2 does not cache it by default.
    seq "$commits" | awk '{
        printf "commit refs/heads/master\ncommitter a <a@example.invalid> %d +0000\ndata <<END\nchange %d\nEND\n", 1700000000 + $1, $1
        printf "M 644 inline src/%d.c\ndata <<END\n%d\nEND\n", $1 % 20, $1
        for (file = 0; $1 == 1 && file < 120; file++) printf "M 644 inline a-file-%d.c\ndata <<END\nEND\n", file
    }' | git -C "$repo" fast-import --quiet
    git -C "$repo" reset --quiet --hard
    project=(--repo "$repo" --regex 'cost=cost=(\d+)')
    sweep=(llamatrack sweep "${project[@]}" --run-cmd 'echo cost=100' --out "$out" --runs 1)
    timed "sweep --dry-run" 0 "^$commits rows to measure" "${sweep[@]}" --paths src --dry-run

    # One real run, copied to every commit with some noise, stands for a finished sweep.
    # Its step is in a metric that is not judged, since a sweep would try to confirm any other.
    "${sweep[@]}" --from HEAD >"$work/output" 2>&1 || { cat "$work/output" >&2 && exit 1; }
    journal=$(echo "$out"/journal/*.jsonl)
    run=$(jq --compact-output 'select(.run)' "$journal")
    git -C "$repo" rev-list --reverse HEAD~1 | jq --raw-input --compact-output --argjson line "$run" --argjson step "$step" '
        . as $id | input_line_number as $n | $line
        | .run.commit += {id: $id, position: ($n - 1), subject: "change \($n)"} | .run.code = $id
        | (1 + ($n * $n | sin) / 50) as $noise
        | .run.metrics |= (.wall_s *= $noise | .peak_rss_kb *= $noise | .cpu_s = $noise * (if $n < $step then 1 else 1.2 end))' >>"$journal"
    cp -r "$out" "$out-library"
    timed "sweep, resumed" 0 "^$commits rows: $commits ok" "${sweep[@]}"
    timed "library sweep" 0 "^$commits rows, 1 steps" operations sweep "$repo" "$first" "$out-library" 'echo cost=100'
    for format in html xlsx markdown pivot bencher github-benchmark; do
        timed "report $format" 0 "^1 change in $commits rows" llamatrack report --out "$out" --format "$format" --output "$work/report"
    done
    timed status 0 '^not running: llamatrack sweep' llamatrack status --out "$out"
    timed merge 0 "^${commits%??}[0-9]{2} runs added" llamatrack merge "$out" --out "$out-merged"
    timed import 0 "; $commits new" llamatrack import "$out/results.csv" --repo "$repo" --out "$out-imported"

    # The largest number in the tree is that of the commit, so the cost doubles at one of them.
    cost="sort -n src/* | awk 'END { print \"cost=\" (\$1 < $step ? 100 : 200) }'"
    search=("${project[@]}" --run-cmd "$cost")
    found="found: [0-9a-f]+ change $step\$" worse='is worse than .* from 100 to 200'
    # Each starts with an empty cache and an empty results folder.
    cold() {
        rm -rf "$work/cache" "$work/search"
        timed "$@"
    }
    cold bisect 0 "$found" llamatrack bisect "$first" master "${search[@]}" --out "$work/search"
    timed cache 0 '^ *builds .* hits' llamatrack cache
    cold "library bisect" 0 "$found" operations bisect "$repo" "$first" "$work/search" "$cost"
    cold compare 0 "$worse" llamatrack compare "$first" master "${search[@]}" --out "$work/search"
    cold "library compare" 0 '^Worse$' operations compare "$repo" "$first" "$work/search" "$cost"
    cold check 1 "$worse" llamatrack check --baseline "$first" "${search[@]}" --out "$work/search"
    cold "library check" 0 '^Worse$' operations check "$repo" "$first" "$work/search" "$cost"
    cold explain 0 '^Where the CPU time went' llamatrack explain "$first" master "${search[@]}" --out "$work/search"
done
