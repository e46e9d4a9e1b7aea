#!/usr/bin/env bash
# Runs one job twice, with --no-cache and with an empty cache, and prints what its builds cost.
#
#   scripts/bench-builds.sh sweep --repo PATH --from A --to B --runs 1 -- -n 2
#   scripts/bench-builds.sh bisect --repo PATH --good A --bad B
#
# The floor is the cost if each distinct preprocessed source were compiled once and all else
# were free. Each half has its own, since the machine's speed drifts between them.
# Fails if a commit that both halves built has another program, by even one byte, in one of them.
# Needs jq, ccache and llamatrack on the PATH.
set -euo pipefail
job=${1:?usage: bench-builds.sh sweep|bisect ARGS...}
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Stands in for a compiler: logs each source's CPU time and a digest of its
# preprocessed text, then the CPU time that taking the digest cost.
# A link or a failed compile logs its CPU time alone.
cat >"$work/shim-cc" <<'SHIM'
#!/usr/bin/env bash
TIMEFORMAT='%U %S'
set -- "${0##*/shim-}" "$@"
[[ " $* " == *" -E "* ]] && exec "$@"
exec 3>&1 4>&2
cpu=$({ time "$@" >&3 2>&4; } 2>&1) || { echo "$cpu" >>"$UNITS"; exit 1; }
words=() sources=0 skip=
for word in "$@"; do
    [[ $skip ]] && { skip=; continue; }
    case $word in
        -o | -MF | -MT) skip=1 ;;
        -c | -MD | -MMD | *.o | *.a) ;;
        *.c | *.cpp) sources=1 words+=("$word") ;;
        *) words+=("$word") ;;
    esac
done
((sources)) || { echo "$cpu" >>"$UNITS"; exit 0; }
digest=$({ time { echo "${words[@]}"; "${words[@]}" -E 2>/dev/null; } | cksum; } 2>&1)
echo "$cpu" "${digest//$'\n'/ }" >>"$UNITS"
SHIM
chmod +x "$work/shim-cc"
cp "$work/shim-cc" "$work/shim-c++"
export CC=$work/shim-cc CXX=$work/shim-c++

measure() {
    local name=$1
    shift
    # A bisect's exit code is its verdict.
    UNITS=$work/$name.units llamatrack "$job" --json --out "$work/$name" --cache-dir "$work/$name-cache" "$@" >"$work/$name.json" || (($? > 2))
    awk -v name="$name" -v cpu="$(jq .build_cpu_s "$work/$name.json")" -v builds="$(jq .builds "$work/$name.json")" '
        NF == 2 { rest += $1 + $2; next }
        { cpu -= $5 + $6; compiles++; if (!seen[$3 " " $4]++) { floor += $1 + $2; units++ } }
        END {
            printf "%s: %.1f s of CPU for %d builds and %d compiles; ", name, cpu, builds, compiles
            printf "%.2f times its floor of %.1f s for %d; ", cpu / floor, floor, units
            printf "%.1f s in links and failed compiles\n", rest
        }' "$work/$name.units"
}
{
    measure clean --no-cache "$@"
    measure cached "$@"
} | awk '{ print; cpu[NR] = $2 } END { if (NR == 2) printf "%.2f times less\n", cpu[1] / cpu[2] }'

# A commit's first program: a bisect may make more, with other layouts.
programs() {
    jq --raw-output '.run | select(.code) | "\(.commit.id) \(.code)"' "$work/$1"/journal/*.jsonl | awk '!seen[$1]++' | sort
}
join <(programs clean) <(programs cached) | awk '
    { if ($2 == $3) same++; else print "differs: " $1 }
    END { printf "%d of %d commits have the same program in both halves\n", same, NR; exit !NR || same != NR }'
