name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  portable:
    strategy:
      fail-fast: false
      matrix:
        # macos-15 is ARM.
        os: [ubuntu-24.04-arm, macos-15, windows-latest]
        pytorch: [torch==2.5.1 torchvision==0.20.1, torch torchvision]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install . ${{ matrix.pytorch }} pytest pytest-xdist hypothesis
      - run: visops info
      - run: visops check --device cpu
      - run: pytest -n auto @tests/portable.txt
