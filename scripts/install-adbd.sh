#!/usr/bin/env bash
# Unpacks Debian 12's backport of adbd and its libraries into FOLDER, for the tests of `--on adb`.
# Installing the package would make this machine serve a root shell.
set -euo pipefail
folder=${1:?usage: install-adbd.sh FOLDER}
[[ -x $folder/usr/lib/android-sdk/platform-tools/adbd ]] && exit

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial sources
for suite in bookworm bookworm-backports; do
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian $suite main"
done >sources/debian.list
apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$work/sources" -o "Dir::State::Lists=$work/lists"
    -o "Dir::Cache=$work" -o APT::Sandbox::User=root)
"${apt[@]}" update
"${apt[@]}" download {adbd,android-lib{base,boringssl,cutils,log}}/bookworm-backports libprotobuf32
mkdir -p "$folder"
# adbd comes last, since it shows that the folder is whole.
for package in android-*.deb lib*.deb adbd_*.deb; do dpkg --extract "$package" "$folder"; done
