# A comment that starts with ## after a target is its line in `make help`.

# The optimised build that the long test runs use: `quick` compiles fastest, `release` is what ships.
PROFILE ?= quick
# The server under test. Name a real Redis to check the tests themselves.
KUAI_SERVER ?= $(TARGET)/$(PROFILE)/kuai
# Where cargo builds, and where `make install` puts the programs.
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
PREFIX ?= /usr/local
PROGRAMS := $(addprefix $(TARGET)/release/,kuai kuai-tour kuai-bench)

.PHONY: build
build: ## Build kuai, kuai-tour and kuai-bench in target/release (the default)
	cargo build --release --locked
	@touch $(PROGRAMS)

# It builds only if it has to, since under sudo there may be no cargo.
.PHONY: install
install: $(PROGRAMS) ## Copy the programs to PREFIX/bin (/usr/local/bin)
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install $(PROGRAMS) '$(DESTDIR)$(PREFIX)/bin'

$(PROGRAMS): $(shell find Cargo.* src docs/tour -type f)
	$(MAKE) build

.PHONY: help
help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-17s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: run
run: ## Build and start the server; pass flags as ARGS='--port 7000'
	cargo run --release -- $(ARGS)

.PHONY: cluster-start cluster-stop
cluster-start: ## Build and start a cluster with a node per core; pass flags as ARGS='--replicas 1'
	cargo run --release -- cluster start $(ARGS)

cluster-stop: ## Stop that cluster, and keep its data
	cargo run --release -- cluster stop $(ARGS)

.PHONY: tour
tour: ## See why Redis is fast: lessons and live pictures in a browser
	cargo build --profile $(PROFILE) --bin kuai --bin kuai-tour
	'$(TARGET)/$(PROFILE)/kuai-tour' $(ARGS)

.PHONY: test
test: ## Run the tests that need only Rust and a C compiler
	cargo test

.PHONY: test-tour
test-tour: tests/tour/node_modules ## Run every lesson, then click through them in headless Chromium
	cargo test --test behaviour tour::
	KUAI_TOUR='$(TARGET)/debug/kuai-tour' node --test tests/tour/*.test.js

tests/%/node_modules: tests/%/package-lock.json
	cd $(@D) && npm ci --ignore-scripts --no-audit --no-fund

.PHONY: optimised
optimised:
	cargo build --profile $(PROFILE) --bin kuai

.PHONY: conformance
conformance: optimised ## Compare with real Redis 8.8, then run Redis's own test suite
	KUAI_SERVER='$(KUAI_SERVER)' cargo test --test conformance
	scripts/redis-suite '$(KUAI_SERVER)'
	scripts/redis-suite --cluster '$(KUAI_SERVER)' $(QUICK_CLUSTER_UNITS)

QUICK_CLUSTER_UNITS := cluster-mode/keyspace cluster-mode/multi cluster/scan cluster/misc cluster/scripting cluster/sharded-pubsub

.PHONY: cluster-suite
cluster-suite: optimised ## Run all the cluster parts of Redis's own test suite
	scripts/redis-suite --cluster --limit 600 '$(KUAI_SERVER)'

.PHONY: kills
kills: optimised ## Kill the server 200 times under load, and check that nothing acknowledged is lost
	KUAI_SERVER='$(KUAI_SERVER)' KUAI_KILLS=200 cargo test --test server crashes::

.PHONY: soak
soak: optimised ## Run a mixed load for SOAK_MINUTES (20), and check the data and the memory
	KUAI_SERVER='$(KUAI_SERVER)' cargo test --test soak -- --nocapture

.PHONY: simulate
simulate: ## Simulate faults for SIMULATE_SECONDS (60), from SEED (0), in SIMULATE_JOBS (1) processes
	cargo test --profile $(PROFILE) --test simulator -- --exact simulate --ignored --nocapture
	cargo test --profile $(PROFILE) --test simulator -- --exact membership::simulate --ignored --nocapture

.PHONY: fuzz
fuzz: ## Fuzz each parser and the engine for FUZZ_SECONDS (600); choose with ARGS='rdb commands'
	scripts/fuzz $(ARGS)

MEMCHECK = cargo test --features memcheck --config 'target."cfg(unix)".runner = \
	"valgrind --quiet --error-exitcode=1 --leak-check=full --show-possibly-lost=no --errors-for-leak-kinds=definite"'

.PHONY: memcheck
memcheck: ## Run the model tests, and commands that reach the rest of the unsafe code, under valgrind
	$(MEMCHECK) --test structures -- arena:: dict:: random_sample:: hash:: intset:: list:: protocol:: \
		chunked_map:: set:: skiplist:: stream:: ziplist:: zset::
	$(MEMCHECK) --test behaviour -- string:: keys:: hash:: list:: set:: stream:: pubsub:: dump_restore:: script:: \
		extension_types:: large_args:: slicing:: compression::transparency::

.PHONY: apps
apps: optimised ## Run real clients, job queues and an exporter against the server
	scripts/apps '$(KUAI_SERVER)'

.PHONY: bench
bench: ## Measure beside Redis and Valkey; choose with ARGS='speed --only get,set' or ARGS=--help
	cargo build --release --bin kuai --bin kuai-bench
	redis=$$(scripts/peer redis-8.8.0) && valkey=$$(scripts/peer valkey-9.1.0) && set -f && \
	'$(TARGET)/release/kuai-bench' \
		--redis "$$redis/redis-server" --valkey "$$valkey/valkey-server" $(ARGS)

.PHONY: example-sentinel example-shards example-stop
example-sentinel: optimised ## Start a primary, two replicas and three Sentinels on loopback
	KUAI_SERVER='$(KUAI_SERVER)' scripts/example sentinel

example-shards: optimised ## Start three shards behind twemproxy on loopback
	KUAI_SERVER='$(KUAI_SERVER)' scripts/example shards

example-stop: ## Stop both examples, and delete their data
	scripts/example stop

.PHONY: lint
lint: tests/lint/node_modules ## Check the formatting and lints of the Rust, the Python and the JavaScript
	cargo fmt --check
	cargo clippy --all-targets -- -D warnings
	scripts/lint-python
	tests/lint/node_modules/.bin/eslint --config tests/lint/eslint.config.js src tests
