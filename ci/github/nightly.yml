# Copy to .github/workflows, and action.yml to .github/actions/tensorsan.
# The repository variable TENSORSAN_REQUIREMENT says where pip gets tensorsan.
name: tensorsan soak
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  soak:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        sanitizer: [address, thread]
        shard: [1, 2]
    env:
      OUT: soak-${{ matrix.sanitizer }}-${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
          cache: pip
      - run: python -m pip install .
      - uses: actions/cache/restore@v4
        with:
          path: corpus
          key: tensorsan-corpus-${{ matrix.sanitizer }}
          restore-keys: tensorsan-corpus-${{ matrix.sanitizer }}-
      - run: mkdir -p corpus "$OUT" && mv corpus "$OUT"
      - uses: ./.github/actions/tensorsan
        with:
          requirement: ${{ vars.TENSORSAN_REQUIREMENT }}
          command: soak
          arguments: >-
            --time 4h --seed ${{ github.run_number }} --shard ${{ matrix.shard }}/2
            --sanitizer ${{ matrix.sanitizer }}
          out: ${{ env.OUT }}
      - if: always()
        run: mv "$OUT/corpus" .
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: corpus
          key: tensorsan-corpus-${{ matrix.sanitizer }}-${{ github.run_id }}-${{ matrix.shard }}
  merge:
    needs: soak
    if: always()
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v4
        with:
          pattern: soak-*
      - uses: ./.github/actions/tensorsan
        with:
          requirement: ${{ vars.TENSORSAN_REQUIREMENT }}
          command: report
          arguments: soak-address-1 soak-address-2 soak-thread-1 soak-thread-2
          out: merged
