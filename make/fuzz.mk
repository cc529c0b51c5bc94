.PHONY: fuzz fuzz-build

# make fuzz [SECONDS=600] [TARGETS="elf rpc"]: each target runs for that many seconds of CPU.
SECONDS = 600
TARGETS =

fuzz: build fuzz-build
	scripts/install-tools llvm gpu spirv
	fuzz/run.py $(SECONDS) $(TARGETS)

# The address sanitizer ships with stable Rust, but its flag does not.
fuzz-build:
	cargo install --quiet --locked --debug --root target/fuzz/tools cargo-fuzz@0.13.1
	RUSTC_BOOTSTRAP=1 target/fuzz/tools/bin/cargo-fuzz build --target-dir target/fuzz
