# The compiler that builds the demo and the tests, and the runtime that davit is compared with.
debian clang-22 clang-tools-22 lld-22 llvm-22 libomp-22-dev liboffload-22-dev libclang-rt-22-dev time
