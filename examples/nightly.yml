# Measures each day's new commits on four runners, and keeps the results from night to night.
# Copy it to .github/workflows/, and set the repository variable LLAMATRACK_GIT to the address
# of llamatrack's repository. GitHub drops a cache that is unused for a week; the artifact is a copy.
name: Nightly sweep
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: nightly-sweep
env:
  SOURCE: ${{ vars.LLAMATRACK_GIT }}
jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        index: [0, 1, 2, 3]
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/cache/restore@v4
        with:
          path: llamatrack-results
          key: results-${{ github.run_id }}
          restore-keys: results-
      - name: Install
        run: |
          sudo apt-get update && sudo apt-get install --yes ccache
          cargo install --locked --git "$SOURCE"
      - name: Sweep
        env:
          SHARD: ${{ matrix.index }}/${{ strategy.job-total }}
        run: llamatrack sweep --since-last --shard "$SHARD"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.index }}
          path: llamatrack-results
  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
      - name: Merge and report
        run: |
          cargo install --locked --git "$SOURCE"
          llamatrack merge shard-*
          llamatrack report
          llamatrack report --format markdown >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/cache/save@v4
        with:
          path: llamatrack-results
          key: results-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        with:
          name: results
          path: llamatrack-results
      - name: Fail on a new regression
        run: llamatrack report --fail-on-regression
