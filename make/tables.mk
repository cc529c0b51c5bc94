.PHONY: bench-tables

bench-tables: build
	scripts/install-tools llvm
	bench/tables.py "$$(target/release/davit libdir)"
