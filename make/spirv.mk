.PHONY: bench-spirv

bench-spirv: build
	scripts/install-tools llvm spirv
	bench/spirv target/release/davit
