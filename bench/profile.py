#!/usr/bin/env python3
"""profile.py DAVIT [PART...]: what `davit profile` costs, and how well it predicts a saving.

The parts are regions, tracing, stream and solver. Each compares alternating runs of one program,
prints the median ratio and its target, and exits with 1 if any misses. RUNS sets the number of pairs.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parent.parent
LLVM = Path(subprocess.check_output(["llvm-config-22", "--prefix"], text=True).strip())
RUNS = int(os.environ.get("RUNS", "7"))

# What is compared, its pairs of figures, their unit, and the least and most ratio allowed.
Row = tuple[str, list[tuple[float, float]], str, float, float]


def build(source: str, program: str, *flags: str) -> str:
    openmp = ["-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu"]
    compiler = [str(LLVM / "bin/clang"), "-O2", "-g"]
    subprocess.run([*compiler, *openmp, *flags, ROOT / source, "-o", program], check=True)
    return f"./{program}"


def figure(*command: str) -> float:
    """The last number that a command prints."""
    environment = dict(os.environ, OMP_TARGET_OFFLOAD="mandatory")
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return float(done.stdout.split()[-1])


def regions(davit: str) -> Iterator[Row]:
    # Debug information makes LLVM's runtime slower, which would flatter davit.
    program = build("bench/overhead.c", "overhead", "-g0")
    for workload in ["scalars", "present"]:
        for options in [[], ["--trace", "trace.json"]]:
            profiled = [davit, "profile", *options, program, workload]
            pairs = [(figure(program, workload), figure(*profiled)) for _ in range(RUNS)]
            title = f"{workload}: LLVM unprofiled / davit {' '.join(['profile', *options[:1]])}"
            yield title, pairs, "ns", 5, float("inf")


def tracing(davit: str) -> Iterator[Row]:
    plain = build("bench/overhead.c", "overhead")
    traced = build("bench/overhead.c", "traced", str(ROOT / "bench/tracer.c"))
    for workload in ["scalars", "present"]:
        pairs = [
            (figure(davit, "run", traced, workload), figure(davit, "profile", plain, workload))
            for _ in range(RUNS)
        ]
        yield f"{workload}: traced by an OMPT tool / profiled", pairs, "ns", 0, 2


def stream(davit: str) -> Iterator[Row]:
    program = build("bench/stream.c", "stream")
    profiled = [davit, "profile", "--trace", "trace.json", program]
    pairs = [(figure(*profiled), figure(davit, "run", program)) for _ in range(3 * RUNS)]
    yield "stream: profiled / unprofiled", [(1e3 * a, 1e3 * b) for a, b in pairs], "ms", 0, 1.03


def solver(davit: str) -> Iterator[Row]:
    naive = build("tests/profile/solver.c", "naive")
    advised = build("tests/profile/solver.c", "advised", "-DADVISED")
    pairs = []
    for _ in range(RUNS):
        figure(davit, "profile", "--json", "report.json", naive)
        predicted = json.loads(Path("report.json").read_text())["total"]["saving_seconds"]
        saved = figure(davit, "run", naive) - figure(davit, "run", advised)
        pairs.append((1e3 * saved, 1e3 * predicted))
    yield "solver: saved / predicted", pairs, "ms", 0.75, 1.33


def main() -> int:
    parts: dict[str, Callable[[str], Iterator[Row]]] = {
        part.__name__: part for part in [regions, tracing, stream, solver]
    }
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= parts.keys():
        sys.exit(__doc__)
    davit, misses = str(Path(sys.argv[1]).resolve()), 0
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[2:] or parts:
            for title, pairs, unit, least, most in parts[name](davit):
                first, second = (median(column) for column in zip(*pairs, strict=True))
                ratio = median(a / b for a, b in pairs)
                verdict = "within" if least <= ratio <= most else "NOT within"
                misses += verdict != "within"
                figures = f"{first:7.1f} / {second:7.1f} {unit} = {ratio:6.3f}"
                print(f"{title:<50}{figures}, {verdict} {least} to {most}", flush=True)
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
