#!/usr/bin/env bash
# Runs one job twice, with --no-cache and with an empty cache, and prints what its builds cost.
#
#   scripts/bench-builds.sh sweep --repo PATH --from A --to B --runs 1 -- -n 2
#   scripts/bench-builds.sh bisect --repo PATH --good A --bad B
#
# The floor is the clean builds' cost if each distinct preprocessed source were
# compiled once and all else were free. Needs jq, ccache and llamatrack on the PATH.
set -euo pipefail
job=${1:?usage: bench-builds.sh sweep|bisect ARGS...}
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Stands in for a compiler: logs each source's CPU time and a digest of its
# preprocessed text, then the CPU time that taking the digest cost.
cat >"$work/shim" <<'SHIM'
#!/usr/bin/env bash
TIMEFORMAT='%U %S'
exec 3>&1 4>&2
cpu=$({ time "$@" >&3 2>&4; } 2>&1) || exit 1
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
((sources)) || exit 0
digest=$({ time { echo "${words[@]}"; "${words[@]}" -E 2>/dev/null; } | cksum; } 2>&1)
echo "$cpu" "${digest//$'\n'/ }" >>"$UNITS"
SHIM
chmod +x "$work/shim"

measure() {
    local name=$1
    shift
    # A bisect's exit code is its verdict.
    llamatrack "$job" --json --out "$work/$name" --cache-dir "$work/$name-cache" "$@" >"$work/$name.json" || (($? > 2))
}
UNITS=$work/units CC="$work/shim ${CC:-cc}" CXX="$work/shim ${CXX:-c++}" measure clean --no-cache "$@"
measure cached "$@"

awk -v clean="$(jq .build_cpu_s "$work/clean.json")" -v cached="$(jq .build_cpu_s "$work/cached.json")" \
    -v clean_builds="$(jq .builds "$work/clean.json")" -v cached_builds="$(jq .builds "$work/cached.json")" '
    { clean -= $5 + $6; if (!seen[$3 " " $4]++) { floor += $1 + $2; units++ } }
    END {
        printf "clean builds  %7.1f s of CPU for %d builds and %d compiles\n", clean, clean_builds, NR
        printf "empty cache   %7.1f s of CPU for %d builds: %.2f times less\n", cached, cached_builds, clean / cached
        printf "floor         %7.1f s of CPU for %d distinct compiles: %.2f times less\n", floor, units, clean / floor
    }' "$work/units"
