.PHONY: bench-fortran

bench-fortran: build
	scripts/install-tools llvm compilers
	bench/fortran.py "$$(target/release/davit libdir)"
