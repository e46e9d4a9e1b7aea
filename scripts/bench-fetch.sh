#!/usr/bin/env bash
# Times the fetching of two real releases beside the building of one real commit, from empty caches.
# The second release finds the libraries that the first has brought, as all but one of a bisect's do.
#
#   scripts/bench-fetch.sh CLONE COMMIT FIRST_RELEASE SECOND_RELEASE [github|conda-forge]
#
# Needs jq and llamatrack on the PATH.
set -euo pipefail
clone=${1:?usage: bench-fetch.sh CLONE COMMIT FIRST_RELEASE SECOND_RELEASE [github|conda-forge]}
commit=${2:?name a commit} first=${3:?name a release} second=${4:?name a second release} channel=${5:-github}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CONDA_PKGS_DIRS=$work/packages LC_ALL=C

# The seconds are those of getting the program. The CPU time is that of the whole command, whose one run is tiny.
measure() {
    local what=$1 revision=$2 TIMEFORMAT='%U %S'
    shift 2
    { time llamatrack sweep --from "$revision" --to "$revision" --repo "$clone" --out "$work/results" \
        --cache-dir "$work/cache" --runs 1 --synth tiny --threads 1 --json "$@" -- -n 2 >"$work/answer" 2>&3; } 3>&2 2>"$work/cpu"
    jq --arg what "$what $revision" --slurpfile cpu "$work/cpu" '
        if .builds == 1 and .rows[0].status == "ok" then {$what, seconds: .build_s, cpu: ($cpu | add)}
        else error("\($what) did not work: \(.rows[0].note)") end' "$work/answer" >>"$work/figures"
}

measure build "$commit" --all-commits
measure fetch "$first" --releases "$channel"
measure fetch "$second" --releases "$channel"
jq --slurp --raw-output 'def shown: . * 100 | round / 100; .[0] as $build | .[]
    | "\(.what): \(.seconds | shown) s, \(.cpu | shown) s of CPU; "
    + "\(.seconds / $build.seconds | shown) and \(.cpu / $build.cpu | shown) of the build"' "$work/figures"
