# Each target fetches the Kubernetes programs that it needs into .tools on first use.
DEBUG := $(or $(CARGO_TARGET_DIR),target)/debug

.PHONY: demo playground test lint docs image tools

demo playground: tools
	cargo build --locked --workspace --bins --examples
	$(DEBUG)/examples/demo $(DEBUG)/sliceguard $(if $(filter playground,$@),--stay)

# The tests spend most of their time waiting for controllers, so more of them run at once than there may be cores.
test: tools
	scripts/system-packages
	scripts/tools kubernetes-1.30 helm-3 helm-4 promtool
	tests/tools.sh
	tests/chart.sh
	cargo test --locked --workspace -- --test-threads=4

lint:
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings

image:
	scripts/image

tools:
	@scripts/tools etcd kubernetes-1.34

docs:
	SLICEGUARD_WRITE_DOCS=1 cargo test --locked --workspace --lib the_generated_pages
