.PHONY: bench-queue

bench-queue: build
	scripts/install-tools spirv
	bench/queue "$$(target/release/davit libdir)"
