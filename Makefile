.PHONY: build tools demo test test-quick bench lint

build:
	cargo build --release --locked -p davit-cli

tools:
	scripts/install-tools

demo: build
	scripts/install-tools llvm
	demo/run target/release/davit

test: tools
	cargo test --workspace --locked --no-fail-fast

test-quick: tools
	scripts/test-quick

bench: build
	scripts/install-tools llvm
	bench/compare.py "$$(target/release/davit libdir)"

lint:
	scripts/install-tools python licenses
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target --no-default-features --locked -- -D warnings
	scripts/lint-python
	"$$(scripts/install-tools --where)/cargo-deny/bin/cargo-deny" --locked check licenses

# Targets of single topics.
-include make/*.mk
