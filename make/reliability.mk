.PHONY: mapping-programs soak valgrind

# The long runs of docs/contributing/reliability.md. `make test` has a short form of each.
LONG_RUN = cargo test --locked -p davit-cli --test end_to_end -- --ignored --nocapture

mapping-programs:
	scripts/install-tools llvm compilers
	$(LONG_RUN) many_sequences

soak:
	scripts/install-tools llvm
	$(LONG_RUN) ten_minutes

valgrind:
	scripts/install-tools llvm valgrind
	cargo test --locked -p davit-cli --test programs -- --ignored valgrind::all
