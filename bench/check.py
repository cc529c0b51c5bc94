#!/usr/bin/env python3
"""check.py DAVIT [WORKLOAD...]: what `davit check` costs, as ratios taken in one run.

A workload that ends in `+instrumented` is checked in such a build, and compared with the plain one.
Exits 1 if any is above its limit. RUNS sets the number of pairs (3, or 1 for those).
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

KERNEL_BOUND = ["triad", "product", "stencil"]
SMALL = ["scalars", "present", "parallel"]
MEBIBYTES = {"memory": 192, "memory-10x": 1920}


def run(*words: str | Path) -> tuple[float, float]:
    """The seconds that the whole command takes, and the number that it prints."""
    start = time.perf_counter()
    done = subprocess.run(words, capture_output=True, text=True, timeout=300, check=False)
    seconds = time.perf_counter() - start
    if done.returncode or words[1] == "check" and "no findings" not in done.stderr:
        sys.exit(f"{words} ended with {done.returncode}:\n{done.stderr}")
    return seconds, float(done.stdout)


def measure(davit: str, folder: Path, name: str) -> tuple[str, float, float]:
    """What was compared, the ratio and its limit."""
    name, _, suffix = name.partition("+")
    program, checked_program = folder / "check", folder / f"check{suffix}"
    if name in MEBIBYTES:
        ratio = run(davit, "check", checked_program, "memory", str(MEBIBYTES[name]))[1]
        return f"peak memory over {MEBIBYTES[name]} MiB mapped", ratio, 10 if suffix else 3
    os.environ["FRACTION"] = "10" if suffix else "1"
    is_small = name in SMALL
    times_itself = is_small or name == "attached"
    plain: list[str | Path] = [program, name] if is_small else [davit, "run", program, name]
    pairs = [
        (run(davit, "check", checked_program, name)[times_itself], run(*plain)[times_itself])
        for _ in range(int(os.environ.get("RUNS", "1" if suffix else "3")))
    ]
    checked, unchecked = (median(side) for side in zip(*pairs, strict=True))
    ratio = median(ours / theirs for ours, theirs in pairs)
    if is_small:
        return f"{checked:.0f} ns a region, {unchecked:.0f} on LLVM", ratio, 10
    return f"{checked:.2f} s, {unchecked:.2f} under `davit run`", ratio, 20 if suffix else 1.5


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    llvm = Path(subprocess.check_output(["llvm-config-22", "--prefix"], text=True).strip())
    flags = ["-O2", "-g", "-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu"]
    is_within = True
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_suffix(".c")
        subprocess.run([llvm / "bin/clang", *flags, source, "-o", f"{folder}/check"], check=True)
        build = [sys.argv[1], "cc", "--instrument", "-O2", "-g", str(source)]
        environment = {**os.environ, "CC": str(llvm / "bin/clang")}
        subprocess.run([*build, "-o", f"{folder}/checkinstrumented"], check=True, env=environment)
        instrumented = [f"{name}+instrumented" for name in [*KERNEL_BOUND, *MEBIBYTES]]
        for name in sys.argv[2:] or [*KERNEL_BOUND, "attached", *SMALL, *MEBIBYTES, *instrumented]:
            what, ratio, limit = measure(sys.argv[1], Path(folder), name)
            print(f"{name:<24}{ratio:>6.2f}x  limit {limit:>3}x  {what}", flush=True)
            is_within &= ratio <= limit
    return 0 if is_within else 1


sys.exit(main())
