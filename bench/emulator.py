#!/usr/bin/env python3
"""emulator.py DAVIT TOOLS: the software GPU against the same loops in serial C, in one run.

Exits 1 if any figure misses its limit. TOOLS is the folder that `scripts/install-tools` fills.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

SLOWDOWNS = {"mandelbrot": 5, "triad": 15}
CHECKED = 10
TWO_CORES = 1.7
MEBIBYTES = [96, 960]
MEMORY = 3

Words = list[str | Path]


def seconds(cores: int, words: Words) -> float:
    """The best step of three runs on that many cores."""
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    command: Words = ["taskset", "-c", allowed, *words]
    runs = (subprocess.run(command, capture_output=True, check=True) for _ in range(3))
    return min(float(done.stdout) for done in runs)


def peak_mebibytes(words: Words) -> float:
    done = subprocess.run(["time", "-f", "%M", *words], capture_output=True, check=True)
    return int(done.stderr.split()[-1]) / 1024


def show(name: str, what: str, figure: float, limit: float, is_floor: bool = False) -> bool:
    bound = "at least" if is_floor else "at most"
    print(f"{name:<11}{figure:>7.2f}x  {bound} {limit:>3}x  {what}", flush=True)
    return figure >= limit if is_floor else figure <= limit


def main() -> int:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    davit, tools = sys.argv[1], Path(sys.argv[2])
    runtime = tools / "device-runtime"
    nvidia = ["-fopenmp", "--offload-arch=sm_80", "-foffload-lto", f"--cuda-path={tools}/cuda"]
    nvidia += [f"--libomptarget-nvptx-bc-path={runtime}", "-Xoffload-linker", f"-L{runtime}/nvptx"]
    os.environ["OMP_TARGET_OFFLOAD"] = "mandatory"
    verdicts = []
    with tempfile.TemporaryDirectory() as folder:
        serial, gpu = Path(folder, "serial"), Path(folder, "gpu")
        clang: Words = ["clang-22", "-O2", "-g", "-w", Path(__file__).with_suffix(".c")]
        subprocess.run([*clang, "-o", serial], check=True)
        subprocess.run([*clang, *nvidia, "-o", gpu], check=True)
        emulated: Words = [davit, "run", "--emulate", gpu]
        for name, limit in SLOWDOWNS.items():
            base, one = seconds(1, [serial, name]), seconds(1, [*emulated, name])
            two, checked = seconds(2, [*emulated, name]), seconds(1, [davit, "check", gpu, name])
            verdicts += [
                show(name, f"on one core, of serial C's {base * 1e3:.1f} ms", one / base, limit),
                show(name, "faster on two cores", one / two, TWO_CORES, is_floor=True),
                show(name, "of serial C, under `davit check`", checked / base, CHECKED * limit),
            ]
        for size in MEBIBYTES:
            ratio = peak_mebibytes([*emulated, "memory", str(size)]) / size
            verdicts.append(show("memory", f"peak over {size} MiB mapped", ratio, MEMORY))
    return 0 if all(verdicts) else 1


sys.exit(main())
