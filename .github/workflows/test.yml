name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    # The image has Rust, a JDK, Maven and conda. scripts/test fetches the rest.
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup update stable
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/viewtide
            ~/.cargo/registry
            ~/.m2/repository
            target
          key: ${{ runner.os }}-${{ hashFiles('Cargo.lock', 'scripts/lib/*', 'scripts/services/*', 'examples/*/*.xml') }}
      - run: scripts/test
