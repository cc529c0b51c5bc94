.PHONY: test-compilers

# The releases of LLVM that `make test` leaves out, and the outside clients of the APIs.
test-compilers: tools
	scripts/install-tools on-request/releases on-request/pyomp
	TEST_COMPILERS=1 cargo test --workspace --locked --test programs
	cargo test --workspace --locked --test end_to_end -- --ignored llvm_23s releases::
