# For .github/workflows/: fuzzes every night, keeps the corpus between runs, and uploads findings as SARIF.
# Set the repository's variable ORACLEFUZZ_GIT to where you get the tool from.
name: Fuzz
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  actions: read
  contents: read
  security-events: write
concurrency: fuzz
env:
  TARGET: parse
jobs:
  fuzz:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - name: Install the tool
        env:
          SOURCE: ${{ vars.ORACLEFUZZ_GIT }}
        run: cargo install --locked --no-default-features --git "$SOURCE" cargo-oraclefuzz
      - uses: actions/cache/restore@v4
        with:
          path: |
            fuzz/corpus
            fuzz/store
          key: oraclefuzz-${{ env.TARGET }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: oraclefuzz-${{ env.TARGET }}-
      # Findings show as code scanning alerts. Without --exit-zero they fail the job too.
      - name: Fuzz
        run: cargo oraclefuzz run "$TARGET" --time 30m --jobs "$(nproc)" --exit-zero
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: |
            fuzz/corpus
            fuzz/store
          key: oraclefuzz-${{ env.TARGET }}-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Report
        if: ${{ !cancelled() }}
        run: cargo oraclefuzz report "$TARGET" --out fuzz.sarif --time 5m
      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && hashFiles('fuzz.sarif') != '' }}
        with:
          sarif_file: fuzz.sarif
          category: oraclefuzz-${{ env.TARGET }}
