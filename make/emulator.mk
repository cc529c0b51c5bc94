.PHONY: bench-emulator

# The software GPU's speed and memory, against serial C. It fails past the limits.
bench-emulator: build
	scripts/install-tools llvm gpu device_runtime
	bench/emulator.py target/release/davit "$$(scripts/install-tools --where)"
