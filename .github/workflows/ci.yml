# The checks are in `.ci/run`, so that a contributor can run the same ones before pushing.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

# A new push to a pull request makes the run for its previous push useless.
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      # On Linux, pip installs the CUDA build of PyTorch. A cached copy would take several GB more.
      PIP_NO_CACHE_DIR: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The oldest Python that gradten supports. `.ci/run` finds or installs the newest one.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # `.ci/run` installs actionlint with micromamba.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: bash .ci/run
