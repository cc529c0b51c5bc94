#!/usr/bin/env python3
"""order.py LIBDIR: prints the linker script that puts the core's start-up functions side by side.

They are the functions that callgrind sees overhead.c's `startup` call on LIBDIR's runtime.
"""

import re
import sys
import tempfile
from pathlib import Path

from compare import build, run

HEADER = """\
/* The functions that every program calls as it starts. Side by side, they take fewer page faults.
   `make start-up-order` writes this file. A name that is out of date costs only speed. */"""


def called_functions(libdir: Path) -> set[str]:
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder, "profile")
        callgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={profile}"]
        plain_names = ["--demangle=no", "--compress-strings=no"]
        # With a cache, valgrind would get the image as a file, which a plain run does not.
        no_cache = ["env", "DAVIT_CACHE_DIR=/dev/null"]
        run(libdir, *no_cache, *callgrind, *plain_names, build(folder), "startup")
        text = profile.read_text()
    # The program, libc and libomp have no names that are mangled like Rust's.
    return set(re.findall(r"^fn=((?:_ZN|_R|davit_)[\w$.]+)", text, re.MULTILINE))


def without_hashes(name: str) -> str:
    """A pattern that outlasts a new compiler, in either of Rust's two manglings."""
    name = re.sub(r"17h[0-9a-f]{16}E.*", "17h*", name)
    return re.sub(r"Cs[0-9A-Za-z]+_(?=\d)", "Cs*_", name)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: order.py LIBDIR")
    patterns = sorted(set(map(without_hashes, called_functions(Path(sys.argv[1]).resolve()))))
    sections = (f"  *(.text*.{pattern})" for pattern in patterns)
    print(HEADER, "SECTIONS { .text.start : {", *sections, "} } INSERT BEFORE .text;", sep="\n")


if __name__ == "__main__":
    main()
