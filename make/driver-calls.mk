.PHONY: driver-calls

# Driver calls for each OpenMP region, for LLVM and for davit. It fails above the limits, or if a
# profiler changes them.
driver-calls:
	scripts/install-tools llvm gpu
	cargo test --locked -q -p davit-cli --test end_to_end gpu::driver_calls -- --nocapture
