# Each area has a file in make/, which adds to these variables:
#
#   TEST_PACKAGES, DEMO_PACKAGES   Debian packages that `make test` and `make demo` need. None may be a daemon.
#   TEST_SETUP, DEMO_SETUP         targets that run once those packages are installed
#   LINTS, TESTS                   targets that `make test` runs besides cargo's checks and tests
#   BENCHMARKS                     targets that `make bench` runs, each of which prints a table
#   DIST_TARGETS, DIST_FILES       what the release archive needs built, and what goes into it

.DEFAULT_GOAL := help
.NOTPARALLEL:
.DELETE_ON_ERROR:
.PHONY: help build release setup test-packages demo-packages lint cargo-test test demo bench

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
STAIR_DEBUG := $(TARGET)/debug/stair
STAIR := $(TARGET)/release/stair
# The range makes namespaces and mounts, which takes root. Compiling never does.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,$(if $(shell command -v sudo),sudo -E env PATH="$$PATH"))

TEST_PACKAGES := build-essential ca-certificates git shellcheck
DEMO_PACKAGES := build-essential ca-certificates

# Recursive, so that what an area adds is expanded only when the tests run.
TEST_FLAGS =

include make/*.mk

help: ## List these targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed 's/:.*## /|/' | awk -F '|' '{ printf "make %-23s %s\n", $$1, $$2 }'

demo: demo-packages build $(DEMO_SETUP) ## Stage an intrusion in a sandbox and watch Stair respond
	$(if $(filter Linux,$(shell uname)),$(AS_ROOT)) $(STAIR_DEBUG) demo

test: setup lint cargo-test $(TESTS) ## Install what the tests need, then run every check and test

bench: setup release $(BENCHMARKS) ## Run every benchmark

build:
	cargo build --locked

release: ## Build target/release/stair
	cargo build --locked --release

setup: test-packages $(TEST_SETUP)
	@cargo fmt --version >/dev/null 2>&1 && cargo clippy --version >/dev/null 2>&1 || rustup component add rustfmt clippy

test-packages:
	@make/install-packages.sh $(sort $(TEST_PACKAGES))

demo-packages:
	@make/install-packages.sh $(sort $(DEMO_PACKAGES))

lint: $(LINTS) ## Run rustfmt, clippy, shellcheck and the other linters
	cargo fmt --all --check
	rustfmt --check --edition 2024 core/harness/src/providers/linux/capabilities/*.rs
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	find . \( -name target -o -name node_modules -o -name dist -o -name .git \) -prune -o \
		-type f \( -name '*.sh' -o -path ./.ci/run \) -exec shellcheck --external-sources {} +

RUN_WITH_SUDO := --config "target.'cfg(unix)'.runner = ['sudo', '-E', 'env', 'PATH=$$PATH']"

# Most tests spend their time waiting for hosts.
cargo-test: export RUST_TEST_THREADS ?= 4
cargo-test:
	$(if $(and $(CI),$(strip $(TEST_FLAGS))),$(error In CI no test may be left out))
	cargo test --locked --workspace --no-fail-fast $(if $(AS_ROOT),$(RUN_WITH_SUDO)) -- $(TEST_FLAGS)
