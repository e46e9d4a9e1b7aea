#!/usr/bin/env bash
# Installs three of conda-forge's llama.cpp builds under FOLDER, for the tests on real binaries.
set -euo pipefail
folder=${1:?usage: install-releases.sh FOLDER}

command -v micromamba >/dev/null || { echo "error: this needs micromamba on the PATH" >&2; exit 1; }
for build in 5649 7423 9222; do
    prefix=$folder/b$build
    if [[ ! -e $prefix/.installed ]]; then
        rm -rf "$prefix"
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "llama.cpp=$build=cpu*"
        touch "$prefix/.installed"
    fi
done
