#!/usr/bin/env bash
# Installs three of conda-forge's llama.cpp builds under FOLDER, for the tests on real binaries,
# and Mesa's software Vulkan device in FOLDER/.vulkan.
set -euo pipefail
folder=${1:?usage: install-releases.sh FOLDER}

command -v micromamba >/dev/null || { echo "error: this needs micromamba on the PATH" >&2; exit 1; }
install_once() {
    local prefix=$1 package=$2
    if [[ ! -e $prefix/.installed ]]; then
        rm -rf "$prefix"
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$package"
        touch "$prefix/.installed"
    fi
}

for build in 5649 7423 9222; do
    install_once "$folder/b$build" "llama.cpp=$build=cpu*"
done
install_once "$folder/.vulkan" mesa-lavapipe
