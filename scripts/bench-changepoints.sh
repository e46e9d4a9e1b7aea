#!/usr/bin/env bash
# Scores `report` on labelled series, and on pure noise.
#
# FOLDER holds CSVs of `index,value` and a labels.json that gives, for each file,
# the indices of its steps under "upstream" and "model_labelled". A report within
# 5 points of a label is a hit, and serves one label. Needs jq and llamatrack on the PATH.
set -euo pipefail
folder=${1:?usage: bench-changepoints.sh FOLDER}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Reads `index,value` lines, and prints the middle of each reported step's range as JSON.
steps() {
    rm -rf "$work/out"
    { echo 'commit,eval token time'; sed 's/^/n/'; } | llamatrack import --out "$work/out" >/dev/null
    llamatrack report --out "$work/out" --min-effect 0 --json | jq --compact-output '[.change_points[] | [.previous, .commit] | map(.[1:] | tonumber) | (add + 1) / 2]'
}

for name in $(jq --raw-output 'keys[]' "$folder/labels.json"); do
    jq --compact-output --arg name "$name" --argjson found "$(tail -n +2 "$folder/$name" | steps)" '
        (.[$name] | .upstream + .model_labelled) as $labels
        | (reduce $labels[] as $at ($found; . - (map(select(. - $at | fabs <= 5))[:1]))) as $unused
        | {$name, labels: ($labels | length), hits: (($found | length) - ($unused | length)), reports: ($found | length)}' "$folder/labels.json"
done | jq --slurp --raw-output '(.[], {name: "total", labels: (map(.labels) | add), hits: (map(.hits) | add), reports: (map(.reports) | add)})
    | "\(.name): \(.hits) of \(.labels) steps in \(.reports) reports"'

for points in 100 200; do
    for seed in $(seq 100); do
        awk -v seed="$seed" -v points="$points" 'BEGIN {
            srand(seed)
            for (i = 0; i < points; i++) printf "%d,%.4f\n", i, 100 + 2 * sqrt(-2 * log(1 - rand())) * cos(6.2831853 * rand())
        }' | steps
    done | jq --slurp --raw-output "\"noise, $points points: \(map(select(length > 0)) | length) of 100 series have a report\""
done
