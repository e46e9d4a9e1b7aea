# Fails a pull request that makes any cell of llamatrack.toml 10% worse. Copy it to .github/workflows/,
# and set the repository variable LLAMATRACK_GIT to the address of llamatrack's repository.
name: Speed
on: pull_request
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: ~/.cache/llamatrack
          key: llamatrack-${{ github.sha }}
          restore-keys: llamatrack-
      - name: Install
        env:
          SOURCE: ${{ vars.LLAMATRACK_GIT }}
        run: |
          sudo apt-get update && sudo apt-get install --yes ccache
          cargo install --locked --git "$SOURCE"
      - name: Check
        # The checkout is the request merged into its base, which is the first parent.
        # 125 means that the runner was too noisy to tell, or that the base itself is broken.
        # A request that does not build, crashes or hangs gives 1.
        run: llamatrack check --baseline HEAD^ --min-effect 10 --budget 45m --cache-limit 2GB || [ $? = 125 ]
