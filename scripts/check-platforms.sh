#!/usr/bin/env bash
# Type-checks the source for Windows and macOS. Nothing is linked, so the C libraries' build scripts are left out.
set -euo pipefail
cd "$(dirname "$0")/.."
for target in x86_64-pc-windows-gnu aarch64-apple-darwin; do
    rustup target add "$target"
    skipped=()
    for library in $(cargo metadata --locked --format-version 1 --filter-platform "$target" | jq --raw-output '.packages[].links // empty'); do
        skipped+=(--config "target.$target.$library.rustc-link-lib=[]")
    done
    cargo check --locked --target "$target" "${skipped[@]}"
done
