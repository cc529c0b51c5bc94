#!/usr/bin/env python3
"""tables.py LIBDIR: what three million live mappings cost, as a multiple of what 300,000 do.

Prints the median of five pairs for time, in address order and shuffled, and peak memory. Exits 1 if
any is above the limit.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

sys.dont_write_bytecode = True
from compare import build, nanoseconds, peak_mebibytes

LIMIT = 15


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit("usage: tables.py LIBDIR")
    libdir, multiples = Path(sys.argv[1]).resolve(), []
    with tempfile.TemporaryDirectory() as folder:
        program = build(folder)
        print(f"{'':<24}{'300,000':>10}{'3,000,000':>11}{'multiple':>10}{'limit':>7}")
        for title, measure, name, objects, runs in [
            ("in order, ms", nanoseconds, "ordered", (0.3, 3), 5),
            ("shuffled, ms", nanoseconds, "table", (0.3, 3), 5),
            ("peak memory, MiB", peak_mebibytes, "table", (1, 1), 1),
        ]:
            sizes = list(zip(objects, [f"{name}_300k", f"{name}_3m"], strict=True))
            pairs = [[n * measure(libdir, program, size) for n, size in sizes] for _ in range(runs)]
            small, large = (median(column) for column in zip(*pairs, strict=True))
            multiples.append(median(large / small for small, large in pairs))
            print(f"{title:<24}{small:>10.0f}{large:>11.0f}{multiples[-1]:>10.1f}{LIMIT:>7}")
    return max(multiples) > LIMIT


if __name__ == "__main__":
    sys.exit(main())
