// Under unified shared memory a lambda is used in place, unless it captures something that `close`
// has copied.
#pragma omp requires unified_shared_memory
#include "lambda_captures_of_every_kind.cpp"
