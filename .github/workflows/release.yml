# Publishes binaries for a tag such as v0.2.0. The release stays a draft until every binary is in it.
name: Release
on:
  push:
    tags: ['v[0-9]+.[0-9]+.[0-9]+']
permissions:
  contents: write
env:
  GH_REPO: ${{ github.repository }}
defaults:
  run:
    shell: bash
jobs:
  draft:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that cargo binstall will find this release
        run: |
          expected="$GITHUB_SERVER_URL/$GH_REPO $GITHUB_REF_NAME"
          found=$(cargo metadata --no-deps --format-version 1 | jq --raw-output '.packages[0] | "\(.repository) v\(.version)"')
          if [[ $found != "$expected" ]]; then
            echo "::error::the repository and version in Cargo.toml must be $expected, and are $found"
            exit 1
          fi
      - name: Create the draft
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes

  build:
    needs: draft
    strategy:
      matrix:
        # The Linux binaries ask for glibc 2.17. A static one could not load NVIDIA's library.
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, glibc: '2.17' }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, glibc: '2.17' }
          - { runner: macos-latest, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: windows-latest, target: x86_64-pc-windows-msvc, rustflags: -C target-feature=+crt-static }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      PROGRAM: target/${{ matrix.target }}/release/llamatrack
      RUSTFLAGS: ${{ matrix.rustflags }}
      # Cargo.toml saves time for those who build from source, and nobody waits for this build.
      CARGO_PROFILE_RELEASE_OPT_LEVEL: 3
      CARGO_PROFILE_RELEASE_LTO: thin
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup update --no-self-update stable
      - if: matrix.glibc
        run: pip3 install cargo-zigbuild==0.24.1 ziglang==0.17.1
      - uses: taiki-e/upload-rust-binary-action@v1
        with:
          bin: llamatrack
          target: ${{ matrix.target }}${{ matrix.glibc && format('.{0}', matrix.glibc) || '' }}
          build-tool: ${{ matrix.glibc && 'cargo-zigbuild' || 'cargo' }}
          locked: true
          include: README.md,LICENSE
          checksum: sha256
      - run: '"$PROGRAM" --version'
      - name: Check that it needs no newer glibc
        if: matrix.glibc
        env:
          GLIBC: ${{ matrix.glibc }}
        run: |
          newest=$(objdump --dynamic-syms "$PROGRAM" | grep --only-matching 'GLIBC_[0-9.]*' | sort --version-sort | tail -n 1)
          printf '%s\n' "$newest" "GLIBC_$GLIBC" | sort --version-sort --check

  publish:
    needs: build
    runs-on: ubuntu-latest
    steps:
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release edit "$GITHUB_REF_NAME" --draft=false
