"""A PyOMP program whose regions must run on a device."""

import numpy as np
from numba.openmp import njit, omp_is_initial_device
from numba.openmp import openmp_context as openmp


@njit
def triad(a, b, c, on_host):
    n = len(a)
    with openmp("target teams distribute parallel for map(to: b, c) map(from: a)"):
        for i in range(n):
            a[i] = b[i] + 3.0 * c[i]
    with openmp("target map(from: on_host)"):
        on_host[0] = omp_is_initial_device()


a, b, on_host = np.zeros(10_000), np.arange(10_000.0), np.ones(1, np.int32)
triad(a, b, b.copy(), on_host)
assert (a == 4 * b).all() and on_host[0] == 0
