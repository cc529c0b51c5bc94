// davit's OpenMP device runtime for SPIR-V. The user's clang compiles it at each link, with
// THREAD_BYTES defined, and all of it is inlined into the kernels.
#include "library.h"
#include "loops.h"
#include "reductions.h"
#include "regions.h"

// Of a module with no kernel, clang writes not even the variables.
extern "C" [[clang::device_kernel]] void __davit_nothing() {}
