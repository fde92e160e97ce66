# For .github/workflows/: fuzzes all targets every night, and the changed lines of each pull request. It keeps the corpus
# between runs, and uploads findings as SARIF. For property tests, use `test` in place of `run --all`.
# Set the repository's variable ORACLEFUZZ_GIT to where you get the tool from.
name: Fuzz
on:
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  actions: read
  contents: read
  security-events: write
concurrency: fuzz-${{ github.ref }}
jobs:
  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          # --in-diff needs the commit that the pull request starts from.
          fetch-depth: 0
      - name: Install the tool
        env:
          SOURCE: ${{ vars.ORACLEFUZZ_GIT }}
        run: cargo install --locked --no-default-features --git "$SOURCE" cargo-oraclefuzz
      # A pull request can read the default branch's cache, and what it saves stays its own.
      - uses: actions/cache/restore@v4
        with:
          path: |
            fuzz/corpus
            fuzz/store
          key: oraclefuzz-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: oraclefuzz-
      - name: Fuzz the changed lines
        if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.base_ref }}
        run: cargo oraclefuzz run --all --in-diff "origin/$BASE" --time 5m --jobs "$(nproc)"
      # Findings show as code scanning alerts. Without --exit-zero they fail the job too.
      - name: Fuzz everything
        if: github.event_name != 'pull_request'
        run: cargo oraclefuzz run --all --time 30m --jobs "$(nproc)" --exit-zero
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: |
            fuzz/corpus
            fuzz/store
          key: oraclefuzz-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Report
        if: ${{ !cancelled() }}
        run: cargo oraclefuzz report --out fuzz.sarif --time 5m
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && hashFiles('fuzz.sarif') != '' }}
        with:
          sarif_file: fuzz.sarif
          category: oraclefuzz
