//! OpenMP offloading.
