name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.script }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        script: [lint, package, test, foreign, interop, bench]
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
      - if: matrix.script == 'lint'
        uses: mamba-org/setup-micromamba@v2
      - run: ci/${{ matrix.script }} ${{ matrix.script == 'test' && '--thorough' || '' }}
