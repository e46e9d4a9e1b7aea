# Each runner measures the day's new commits, bisects and explains a regression, and opens one issue for it.
# A last job publishes one page for all of them.
#
# Copy it to .github/workflows/. Set the repository variable LLAMATRACK_GIT to the address of llamatrack's repository,
# and the source of GitHub Pages to GitHub Actions. GitHub drops a cache that is unused for a week; the artifacts are a copy.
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
  measure:
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { machine: x64, runner: ubuntu-24.04 }
          - { machine: arm64, runner: ubuntu-24.04-arm }
    env:
      MACHINE: ${{ matrix.machine }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/cache/restore@v4
        with:
          path: llamatrack-results
          key: results-${{ matrix.machine }}-${{ github.run_id }}
          restore-keys: results-${{ matrix.machine }}-
      - name: Install
        run: |
          sudo apt-get update && sudo apt-get install --yes ccache linux-tools-generic
          cargo install --locked --git "$SOURCE"
      - name: Measure, bisect and explain
        run: llamatrack sweep --since-last --machine "$MACHINE"
      - name: Fail on a new regression
        run: llamatrack report --fail-on-regression
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: llamatrack-results
          key: results-${{ matrix.machine }}-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results-${{ matrix.machine }}
          path: llamatrack-results
          overwrite: true
  # The jobs that run the measured code have no right to write.
  publish:
    needs: measure
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      issues: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: results-*
      - name: Open an issue for each new regression
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          RUN: ${{ github.server_url }}/${{ github.repository }}/actions/runs/${{ github.run_id }}
        run: |
          gh issue list --state all --search '"Regression:" in:title' --limit 200 --json title --jq '.[].title' >titles
          for issue in results-*/issue.md; do
            [ -e "$issue" ] || continue
            title=$(sed -n '1s/^# //p' "$issue")
            if ! grep --quiet --fixed-strings --line-regexp -- "$title" titles; then
              { tail -n +2 "$issue" | head -c 60000; printf '\n\nFrom %s, in %s\n' "$issue" "$RUN"; } >body
              gh issue create --title "$title" --body-file body
            fi
          done
      - name: Make the site
        run: |
          cargo install --locked --git "$SOURCE"
          mkdir site
          llamatrack merge results-*
          llamatrack report --output site/index.html
          llamatrack report --output site/report.xlsx
          cp llamatrack-results/results.csv site/
          llamatrack report --format markdown >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-pages-artifact@v4
        with:
          path: site
      - uses: actions/deploy-pages@v4
        id: deploy
