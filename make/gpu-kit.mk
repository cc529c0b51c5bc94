.PHONY: gpu-kit

# One archive in target/gpu-kit that qualifies a GPU machine with no compiler and no network.
gpu-kit: build
	scripts/install-tools llvm gpu device_runtime
	kit/build target/release/davit target/gpu-kit
