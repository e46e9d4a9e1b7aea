#!/usr/bin/env bash
# Type-checks the source for Windows and macOS. Nothing is linked, so the C libraries' build scripts are left out.
set -euo pipefail
cd "$(dirname "$0")/.."
for target in x86_64-pc-windows-gnu aarch64-apple-darwin; do
    rustup target add "$target"
    skipped=()
    for library in $(cargo metadata --locked --format-version 1 --filter-platform "$target" | jq --raw-output '.packages[].links // empty' | grep -v tree-sitter); do
        skipped+=(--config "target.$target.$library.rustc-link-lib=[]")
    done
    # The build scripts of tree-sitter must run, so they get a compiler that does nothing.
    TARGET_CC=true TARGET_AR=true cargo check --locked --target "$target" "${skipped[@]}"
done
