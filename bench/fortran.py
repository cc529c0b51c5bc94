#!/usr/bin/env python3
"""fortran.py LIBDIR: Fortran's small regions beside C's, and how a long loop scales to two cores.

LLVM's CPU device cannot link flang's code, so both sides run on the runtime in LIBDIR. Prints
medians, and exits 1 if a ratio misses its target.
"""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from compare import build, nanoseconds, run

# Each workload of loops.f90, the one of loops.c that does the same, and the most that it may cost
# as a multiple of that.
TWINS = [("axpy", "axpy", 1.5), ("dot", "dot", 1.5), ("axpy_shape", "axpy", 2.0)]
LEAST_SCALING = 1.7
PAIRS = 9


def seconds_on(cores: int, libdir: Path, program: Path) -> float:
    os.environ["OMP_NUM_THREADS"] = str(cores)
    return min(float(run(libdir, program).stdout) for _ in range(3))


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit("usage: fortran.py LIBDIR")
    libdir, is_short = Path(sys.argv[1]).resolve(), False
    with tempfile.TemporaryDirectory() as folder:
        c, fortran = build(folder, "loops.c"), build(folder, "loops.f90", f"-L{libdir}")
        print(f"{'workload':<11}{'C ns':>10}{'Fortran ns':>12}{'ratio':>8}{'limit':>8}")
        for name, twin, limit in TWINS:
            pairs = [
                (nanoseconds(libdir, c, twin), nanoseconds(libdir, fortran, name))
                for _ in range(PAIRS)
            ]
            in_c, in_fortran = (median(times) for times in zip(*pairs, strict=True))
            ratio = median(second / first for first, second in pairs)
            print(f"{name:<11}{in_c:>10.1f}{in_fortran:>12.1f}{ratio:>8.2f}{limit:>8}")
            is_short |= ratio > limit

        program = build(folder, "fortran_scaling.f90", f"-L{libdir}")
        one, two = (seconds_on(cores, libdir, program) for cores in (1, 2))
        scaling = f"{one / two:.2f}x (target {LEAST_SCALING}x)"
        print(f"\none core {one:.3f} s, two {two:.3f} s: {scaling}")
    return is_short or one / two < LEAST_SCALING


if __name__ == "__main__":
    sys.exit(main())
