name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      # The runner has conda, but the makers' builds are what a contributor without it gets.
      SLICEGUARD_TOOLS_DOWNLOAD: "1"
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          # The upgrade test builds the last release.
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      # Root, because the chart's tests make network namespaces and run kube-proxy in them.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" bash .ci/run

  # The job above runs Kubernetes 1.30 and 1.34.
  newer-kubernetes:
    strategy:
      fail-fast: false
      matrix:
        kubernetes: ["1.35", "1.36", "1.37"]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      SLICEGUARD_KUBERNETES: ${{ matrix.kubernetes }}
      SLICEGUARD_TOOLS_DOWNLOAD: "1"
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          # The upgrade test builds the last release.
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/tools "kubernetes-$SLICEGUARD_KUBERNETES"
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" make test

  # The integration tests need Linux. This keeps the command line building elsewhere.
  portable:
    strategy:
      matrix:
        runner: [macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      # The Windows runner has no NASM.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo run --locked --bin sliceguard -- check examples/endpoints.yaml
