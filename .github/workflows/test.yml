name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      # Debian, whose packages tests/run installs.
      image: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run

  # The job above runs in a container, which has no Docker engine of its own.
  docker:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install -y redis-server
      - run: rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - run: tests/run docker

  advisories:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          command: check advisories
