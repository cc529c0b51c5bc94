# Drivers that run SPIR-V kernels on the CPU, and the Level Zero loader. PoCL brings spirv-link.
conda_forge intel intel-opencl-rt
conda_forge pocl pocl-cpu
conda_forge ze level-zero
# The headers that the Level Zero bindings are checked against.
debian libze-dev
