#!/usr/bin/env python3
"""compare.py LIBDIR [WORKLOAD...]: loops.c and overhead.c on LLVM 22's runtime and on LIBDIR's.

One binary runs on both in turn. Prints medians, the speed-up and the speed-up to reach, then peak
memory, and exits 1 if any falls short. RUNS sets the number of pairs (5).
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

LLVM = Path(subprocess.check_output(["llvm-config-22", "--prefix"], text=True).strip())
LOOPS = {
    "axpy": 8,
    "dot": 8,
    "rows": 25,
    "per_item": 0.8,
    "deferred": 1.5,
    "hosted": 5,
    "mixed": 0.9,
}
OVERHEAD = {
    "startup": 7,
    "scalars": 20,
    "present": 20,
    "threads": 20,
    "table_30k": 10,
    "table_300k": 8,
    "update": 12,
    "mapper": 150,
    "nowait": 0.9,
    "rect": 25,
    "bulk": 3.5,
    "triad": 0.9,
}
SPEED_UPS = LOOPS | OVERHEAD
PEAK_MEBIBYTES = {"startup": 4.5, "table_300k": 100}


def run(libdir: Path, *command: str | Path) -> subprocess.CompletedProcess[str]:
    env = dict(os.environ, OMP_TARGET_OFFLOAD="mandatory", LD_LIBRARY_PATH=str(libdir))
    done = subprocess.run(
        command, env=env, capture_output=True, text=True, timeout=120, check=False
    )
    if done.returncode:
        sys.exit(f"{command[-1]} failed on {libdir} ({done.returncode}): {done.stderr.strip()}")
    return done


def nanoseconds(libdir: Path, program: Path, workload: str) -> float:
    """Per operation; for `startup`, of the whole process."""
    start = time.perf_counter_ns()
    done = run(libdir, program, workload)
    return time.perf_counter_ns() - start if workload == "startup" else float(done.stdout)


def peak_mebibytes(libdir: Path, program: Path, workload: str) -> float:
    """By GNU time, since a child of this process would be charged with Python's memory."""
    return int(run(libdir, "/usr/bin/time", "-f%M", program, workload).stderr.split()[-1]) / 1024


def build(folder: str, source: str = "overhead.c", *more: str) -> Path:
    program = Path(folder, source.replace(".", "_"))
    compiler = LLVM / ("bin/flang" if source.endswith(".f90") else "bin/clang")
    flags = ["-O2", "-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu", *more]
    command = [compiler, *flags, Path(__file__).resolve().with_name(source), "-o", program]
    subprocess.run(list(map(str, command)), check=True, cwd=folder)
    return program


def main() -> int:
    workloads = sys.argv[2:] or list(SPEED_UPS)
    if len(sys.argv) < 2 or not set(workloads) <= set(SPEED_UPS):
        sys.exit(f"usage: compare.py LIBDIR [{'|'.join(SPEED_UPS)}]...")
    both = [LLVM / "lib", Path(sys.argv[1]).resolve()]
    if not (both[1] / "libomptarget.so.22.1").exists():
        sys.exit(f"{both[1]} holds no libomptarget.so.22.1")
    short = []
    with tempfile.TemporaryDirectory() as folder:
        overhead, loops = build(folder), build(folder, "loops.c")
        print(f"{'workload':<11}{'LLVM ns':>14}{'davit ns':>14}{'speed-up':>10}{'target':>8}")
        for name in workloads:
            program = loops if name in LOOPS else overhead
            runs = int(os.environ.get("RUNS", "5")) * (10 if name == "startup" else 1)
            pairs = [[nanoseconds(libdir, program, name) for libdir in both] for _ in range(runs)]
            theirs, ours = (median(times) for times in zip(*pairs, strict=True))
            gain = median(llvm / davit for llvm, davit in pairs)
            print(f"{name:<11}{theirs:>14.1f}{ours:>14.1f}{gain:>10.2f}{SPEED_UPS[name]:>8}")
            if gain < SPEED_UPS[name]:
                short.append(name)

        print(f"\n{'peak memory':<11}{'LLVM MiB':>14}{'davit MiB':>14}{'limit':>18}")
        for name in (name for name in workloads if name in PEAK_MEBIBYTES):
            theirs, ours = (peak_mebibytes(libdir, overhead, name) for libdir in both)
            print(f"{name:<11}{theirs:>14.1f}{ours:>14.1f}{PEAK_MEBIBYTES[name]:>18}")
            if ours > PEAK_MEBIBYTES[name]:
                short.append(f"memory of {name}")
    print("short: " + ", ".join(short) if short else "all targets reached")
    return bool(short)


if __name__ == "__main__":
    sys.exit(main())
