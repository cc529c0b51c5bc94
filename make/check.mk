.PHONY: bench-check

# What `davit check` costs in time and memory. It fails above the limits.
bench-check: build
	scripts/install-tools llvm
	bench/check.py target/release/davit
