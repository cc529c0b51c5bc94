.PHONY: build tools demo test bench lint

build:
	cargo build --release --locked -p davit-cli

tools:
	scripts/install-tools

demo: build
	scripts/install-tools llvm
	demo/run target/release/davit

test: tools
	cargo test --workspace --locked --no-fail-fast

bench: build
	scripts/install-tools llvm
	bench/compare.py "$$(target/release/davit libdir)"

lint:
	scripts/install-tools python
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target --no-default-features --locked -- -D warnings
	scripts/lint-python

# Targets of single topics.
-include make/*.mk
