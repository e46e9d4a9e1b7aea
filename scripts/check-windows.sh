#!/usr/bin/env bash
# Runs the Windows program under Wine, with no shell and no compiler, in a path with a space: a sweep and a bisect
# over zipped releases, a timeout, a resume after a kill, and a report.
# usage: check-windows.sh [llamatrack.exe]. Without the program, it makes a debug build.
# On Debian it needs g++-mingw-w64-x86-64-posix, wine, wine64, zip, jq and procps.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
target=x86_64-pc-windows-gnu
program=$(realpath --canonicalize-missing "${1:-${CARGO_TARGET_DIR:-$root/target}/$target/debug/llamatrack.exe}")
if (($# == 0)); then
    rustup target add "$target"
    cargo build --locked --manifest-path "$root/Cargo.toml" --target "$target"
fi

work=$(mktemp -d)
export WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml='
trap 'wineserver --kill; wineserver --wait; rm -rf "$work"' EXIT
mkdir "$WINEPREFIX"
wineserver --persistent
wineboot --init >/dev/null 2>&1

compile() { x86_64-w64-mingw32-gcc -Wall -Wextra -Werror "$@"; }
fixtures=$root/fixtures/windows
random=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
[[ -e $random ]] || compile -shared "$fixtures/bcryptprimitives.c" -o "$random"

# Its name is in the command line of each of this check's processes, and of no other.
name="a folder $$"
home=$WINEPREFIX/drive_c/$name
mkdir -p "$home/my releases" "$work/release"
cp "$program" "$home/llamatrack.exe"

# The slowdown comes with b106, and b102 lacks its library.
cd "$work/release"
for build in {100..107}; do
    compile -shared -DBUILD="$build" -DTOKEN_MS=$((build < 106 ? 10 : 15)) "$fixtures/llama.c" -o llama.dll
    [[ -e llama-cli.exe ]] || compile "$fixtures/llama-cli.c" llama.dll -o llama-cli.exe
    ((build != 102)) || rm llama.dll
    zip --quiet "$home/my releases/llama-b$build-bin-win-cpu-x64.zip" ./*
done
cd "$home"

llamatrack=(wine "C:\\$name\\llamatrack.exe")
releases=(--binaries 'my releases' --cache-dir 'my cache' --synth tiny --json)
# With a tally, the second run starts a child, which starts another, and all three hang.
hanging=(env "TALLY=C:\\$name\\tally")

check() {
    local claim=$1
    shift
    "$@" >/dev/null || { cat log answer.json; echo "FAILED: $claim"; exit 1; }
    echo "ok: $claim"
}
answer_is() { jq --exit-status "$1" answer.json; }
has_hung() { [[ -e tally && $(<tally) == '||||'* ]]; }
programs_left() { [[ $(pgrep --count --full "$name.*llama-cli.exe") == "$1" ]]; }
soon() {
    for _ in {1..600}; do
        "$@" && return
        sleep 0.2
    done
    return 1
}

"${llamatrack[@]}" sweep "${releases[@]}" --runs 1 --out 'my results' >answer.json 2>log || true
check 'a sweep measures the releases' \
    answer_is '[.rows[] | select(.status == "ok") | .metrics.token_ms] == [10, 10, 10, 10, 10, 15, 15]'
check 'it skips the release that lacks its library' grep --quiet 'b102.*does not start here' 'my results/results.csv'

"${llamatrack[@]}" bisect "${releases[@]}" --good b100 --bad b107 --out 'my results' >answer.json 2>log || true
check 'a bisect names the range of the slowdown' \
    answer_is '[.culprits[].range | .good, .bad] == ["llama-b105-bin-win-cpu-x64", "llama-b106-bin-win-cpu-x64"]'

printf '|' >tally
"${hanging[@]}" "${llamatrack[@]}" sweep "${releases[@]}" --from b107 --runs 1 --timeout 10 --out timed >answer.json 2>log || true
check 'a hang ends at the time limit' answer_is '[.rows[].status] == ["timeout"]'
check "it had started a child's child" has_hung
check 'none of them is left' soon programs_left 0

rm tally
resumable=(sweep "${releases[@]}" --from b103 --to b105 --runs 1 --out resumed)
"${hanging[@]}" "${llamatrack[@]}" "${resumable[@]}" >answer.json 2>log &
check 'a sweep hangs in its second release' soon has_hung
check 'it has a launcher and three programs' programs_left 4
kill -KILL $!
wait $! 2>/dev/null || true
check 'they end when llamatrack is killed' soon programs_left 0
"${llamatrack[@]}" "${resumable[@]}" >answer.json 2>log || true
check 'the same command finishes the sweep' answer_is '[.rows[].status] == ["ok", "ok", "ok"]'
check 'it has kept the first run' answer_is '.stored_runs.count == 1'

"${llamatrack[@]}" report --out 'my results' >answer.json 2>log || true
check 'a report shows the releases' grep --quiet llama-b106-bin-win-cpu-x64 'my results/report.html'
