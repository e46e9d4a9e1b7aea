#!/usr/bin/env bash
# Builds a checkout for release from nothing, and prints the CPU time of the costliest crates and of the whole.
# usage: bench-install.sh [CHECKOUT]. CARGO_TARGET_DIR may name a new folder in which to keep the build.
set -euo pipefail
cd "${1:-$(dirname "$0")/..}"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$work/target} CPU_TIMES=$work/times LC_ALL=C

# Cargo's own --timings are by the clock, which counts the wait for a core.
cat >"$work/timed" <<'SCRIPT'
#!/usr/bin/env bash
TIMEFORMAT="${CARGO_PKG_NAME:-cargo} %U %S"
exec {stderr}>&2
{ time "$@" 2>&"$stderr"; } 2>>"$CPU_TIMES"
SCRIPT
printf '#!/bin/sh\nexec %q %s "$@"\n' "$work/timed" "${CC:-cc}" >"$work/cc"
chmod +x "$work/timed" "$work/cc"

cargo fetch --quiet --locked
TIMEFORMAT='whole %U %S'
{ time CC=$work/cc RUSTC_WRAPPER=$work/timed cargo build --quiet --locked --release 2>&3; } 3>&2 2>>"$CPU_TIMES"
awk '{ seconds[$1] += $2 + $3 } END { for (name in seconds) printf "%7.1f s  %s\n", seconds[name], name }' "$CPU_TIMES" |
    sort --reverse --numeric-sort | sed -n "1,${ROWS:-15}p"
