# Copy to .github/workflows, and action.yml to .github/actions/tensorsan.
# The repository variable TENSORSAN_REQUIREMENT says where pip gets tensorsan.
name: tensorsan gate
on: pull_request
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        sanitizer: [address, thread]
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
      - run: mkdir -p corpus "gate-$SANITIZER" && ln -s ../corpus "gate-$SANITIZER/corpus"
        env:
          SANITIZER: ${{ matrix.sanitizer }}
      - uses: ./.github/actions/tensorsan
        with:
          requirement: ${{ vars.TENSORSAN_REQUIREMENT }}
          arguments: --sanitizer ${{ matrix.sanitizer }}
          out: gate-${{ matrix.sanitizer }}
