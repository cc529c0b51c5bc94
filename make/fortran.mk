.PHONY: bench-fortran

bench-fortran: build
	scripts/install-tools llvm compilers
	bench/fortran_scaling target/release/davit
