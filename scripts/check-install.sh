#!/usr/bin/env bash
# Installs the last commit outside the checkout, from its git URL and from its package, and runs each one's demo.
# Arguments go to `cargo install`; --debug is quicker.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}

git clone --quiet . "$work/clone"
(cd "$work/clone" && cargo package --quiet --locked --no-verify --target-dir "$work/packaged")
tar -xzf "$work"/packaged/package/llamatrack-*.crate -C "$work"
cd "$work"
cargo install --quiet --locked --root from-git --git "file://$work/clone" "$@"
# A package has old dates, so cargo could take the build above for its own.
touch llamatrack-*/src/{lib,main}.rs
cargo install --quiet --locked --root from-package --path llamatrack-*/ "$@"
rm -rf clone llamatrack-*/
for root in from-git from-package; do
    "$root/bin/llamatrack" demo --out "$root/results" --cache-dir "$root/cache" 2>/dev/null | grep '^ *found: '
done
