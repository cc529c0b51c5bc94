#!/usr/bin/env python3
"""Runs fuzz targets one at a time, each for so many seconds of CPU, and prints a row for each."""

import argparse
import contextlib
import hashlib
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

sys.dont_write_bytecode = True
from seeds import ROOT, TARGETS

WORK = ROOT / "target/fuzz"
# An input that takes more memory at once, or more seconds, is a finding.
BOUNDS = ["-malloc_limit_mb=64", "-rss_limit_mb=1500", "-timeout=20"]


def seeded_corpus(target: str) -> Path:
    corpus = WORK / "corpus" / target
    if not corpus.exists():
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            seeds = list(TARGETS[target][0]())
        corpus.mkdir(parents=True)
        for seed in seeds:
            (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    return corpus


def cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def fuzz(target: str, seconds: int) -> bool:
    command: list[str | Path] = [WORK / "x86_64-unknown-linux-gnu/release" / target]
    command += [seeded_corpus(target), f"-max_len={TARGETS[target][1]}", *BOUNDS]
    command += [f"-artifact_prefix={WORK}/{target}-", "-print_final_stats=1"]
    log, spent = WORK / f"{target}.log", 0.0
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as fuzzer:
        # libFuzzer's own limit is in wall time, which a busy machine would stretch thin.
        while fuzzer.returncode is None:
            spent = cpu_seconds(fuzzer.pid)
            if spent >= seconds:
                fuzzer.send_signal(signal.SIGUSR1)
            with contextlib.suppress(subprocess.TimeoutExpired):
                fuzzer.wait(1)
    text = log.read_text(errors="replace")
    if fuzzer.returncode != 0:
        print(*text.splitlines()[-60:], f"{target} has a finding; see {log}", sep="\n")
        return False
    executions = int(re.findall(r"number_of_executed_units: (\d+)", text)[-1])
    edges = [int(count) for count in re.findall(r" cov: (\d+)", text)]
    print(f"{target}: {spent:.0f} s of CPU, {executions:,} executions, ", end="")
    print(f"{edges[-1]:,} edges ({edges[0]:,} at the start), no finding", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=int)
    parser.add_argument("targets", nargs="*", type=str.lower, help=" ".join(TARGETS))
    arguments = parser.parse_args()
    for unknown in set(arguments.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown}; there are {', '.join(TARGETS)}")
    outcomes = [fuzz(target, arguments.seconds) for target in arguments.targets or TARGETS]
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
