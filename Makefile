# Each target fetches the programs that it needs into .tools on first use.
DEBUG := $(or $(CARGO_TARGET_DIR),target)/debug
# The tests mostly wait for controllers, so more run at once than there may be cores. One holds 1,000 connections.
TEST := ulimit -S -n 4096 && cargo test --locked --workspace
FUZZ_SECONDS ?= 600

.PHONY: demo playground test test-release differential fuzz bench lint docs image tools

demo playground: tools
	cargo build --locked --workspace --bins --examples
	$(DEBUG)/examples/demo $(DEBUG)/sliceguard $(if $(filter playground,$@),--stay)

test: tools
	scripts/system-packages
	scripts/tools kubernetes-1.30 coredns helm-3 helm-4 kustomize prometheus promtool traefik opa sliceguard-0.3.0
	tests/tools.sh
	tests/chart.sh
	$(TEST) -- --test-threads=4

# As root, which the test of the image needs in order to become its user.
test-release: tools
	$(TEST) --test release -- --test-threads=1
	scripts/tools helm-3 helm-4 sliceguard-0.1.0 sliceguard-0.2.0 sliceguard-0.3.0
	export SLICEGUARD_EVERY_RELEASE=1; $(TEST) --test it chart::upgrade

differential: tools
	scripts/system-packages
	for version in 1.30 1.34; do \
	  export SLICEGUARD_KUBERNETES=$$version SLICEGUARD_WRITES=10000 SLICEGUARD_GROUPS=5000 SLICEGUARD_SELECTORS=500; \
	  export SLICEGUARD_ROLLOUTS=2000 SLICEGUARD_OUTAGES=500 SLICEGUARD_ROUTERS=300; \
	  $(TEST) --test it -- --nocapture --test-threads=1 differential:: || exit; \
	done
	export SLICEGUARD_INTERLEAVINGS=500; $(TEST) --test it no_interleaving

fuzz:
	cp Cargo.lock fuzz/
	for target in review manifest audit_log; do \
	  mkdir -p fuzz/corpus/$$target; \
	  scripts/cargo-plugin fuzz run --sanitizer none $$target fuzz/corpus/$$target fuzz/seeds/$$target -- -max_total_time=$(FUZZ_SECONDS) || exit; \
	done

bench: tools
	scripts/system-packages h2load:nghttp2-client
	cargo build --locked --release
	cargo bench --locked --package benchmarks -- $(PARTS)

lint:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --test release -- -D warnings
	scripts/tools cargo-deny
	$(or $(SLICEGUARD_TOOLS),.tools)/cargo-deny/bin/cargo-deny --locked --exclude-dev check licenses bans sources

docs:
	export SLICEGUARD_WRITE_DOCS=1; $(TEST) --lib --test it the_generated_pages

image:
	scripts/image

tools:
	@scripts/tools etcd kubernetes-1.34
