.PHONY: dist test-install promises

# An archive in target/dist that runs wherever it is unpacked.
dist:
	scripts/dist

# Tries `cargo install`, the archive and the crate as a user would, on the last commit.
test-install:
	scripts/install-tools llvm mpi
	scripts/test-install

# Adds what is new in the public interfaces to promises/.
promises:
	scripts/install-tools llvm
	ADD_PROMISES=1 cargo test --locked -p davit-cli --bin davit --test end_to_end promises::
