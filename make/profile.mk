.PHONY: bench-profile

bench-profile: build
	scripts/install-tools llvm
	bench/profile.py target/release/davit
