.PHONY: start-up-order

# Lists again the functions that a program calls as it starts, for when `make bench` finds that slow.
start-up-order: build
	scripts/install-tools llvm valgrind
	bench/order.py "$$(target/release/davit libdir)" > target/start-up.ld
	mv target/start-up.ld crates/davit-capi/start-up.ld
