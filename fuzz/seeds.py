"""The inputs that each fuzz target starts from: files of the repository, and what real tools make."""

import os
import struct
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DAVIT = ROOT / "target/release/davit"
IMAGES = ROOT / "crates/davit-conformance/images"
KERNELS = ROOT / "crates/davit-conformance/kernels"
# Where it finds no CUDA, clang picks a version of PTX that is too old for sm_80.
NVIDIA = ["--target=nvptx64-nvidia-cuda", "-march=sm_80", "--cuda-feature=+ptx80", "-S"]

LIFETIME = """
int count;
int twice(int x) { return 2 * x; }
int (*table[])(int) = {0, twice};
__attribute__((constructor)) void begin(void) { count = 1; }
__attribute__((destructor)) void end(void) { count = 0; }
"""


def run(*words: str | Path, check: bool = True, **settings: str) -> str:
    done = subprocess.run(words, env=os.environ | settings, capture_output=True, check=False)
    if check and done.returncode != 0:
        raise SystemExit(f"{words[0]} failed:\n{done.stderr.decode(errors='replace')}")
    return done.stdout.decode(errors="replace").rstrip("\n")


def made(*words: str | Path, output: str = "made", flag: str = "-o") -> bytes:
    run(*words, flag, output)
    return Path(output).read_bytes()


def files(folder: Path | str, pattern: str) -> Iterator[bytes]:
    return (path.read_bytes() for path in sorted(Path(folder).glob(pattern)))


def llvm(name: str) -> Path:
    return Path(run("llvm-config-22", "--bindir"), name)


def tool(path: str) -> Path:
    return Path(run(ROOT / "scripts/install-tools", "--where"), path)


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


def intel_elf(sections: dict[str, bytes], notes: list[tuple[int, bytes]]) -> bytes:
    listed = ", ".join(
        f"{{Name: INTELONEOMPOFFLOAD, Type: {k}, Desc: '{d.hex()}'}}" for k, d in notes
    )
    lines = [
        "--- !ELF",
        "FileHeader: {Class: ELFCLASS64, Data: ELFDATA2LSB, Type: ET_DYN, Machine: 205}",
        "Sections:",
        f"- {{Name: .note.inteloneompoffload, Type: SHT_NOTE, Notes: [{listed}]}}",
        *(
            f"- {{Name: {n}, Type: SHT_PROGBITS, Content: '{c.hex()}'}}"
            for n, c in sections.items()
        ),
    ]
    Path("elf.yaml").write_text("\n".join(lines))
    return made(llvm("yaml2obj"), "elf.yaml")


def containers() -> Iterator[bytes]:
    module = (IMAGES / "spirv64/symbols.spv").read_bytes()
    native = intel_elf({".spv": module}, [])
    yield from (module, native, b"BC\xc0\xde", *files(IMAGES, "ptx/symbols.ptx"))
    for form, held in [(b"0", native), (b"1", module)]:
        notes = [(1, b"1.0"), (3, b"0\0" + form + b"\0-compile\0-link")]
        yield intel_elf({"__openmp_offload_spirv_0": held}, notes)
    run(DAVIT, "cc", ROOT / "tests/record/arrays.c", "-o", "program")
    run("objcopy", "-O", "binary", "-j", "llvm_offload_entries", "program", "entries")
    yield Path("entries").read_bytes()
    yield from files(ROOT / "crates/davit-llvm/fixtures", "*")
    yield from (b"Debian clang version 22.1.8\0", b";a.c;main;12;3;;")
    yield b"__omp_offloading_fe00_9a_main_l15"
    yield words(0x1_0002_0100, 64, 4 << 32, 1024, 0, 0)
    yield b"m[1:2:2][2:3:2]\n\x03\x00" + words(1, 2, 64, 2, 3, 8, 0, 1, 4)
    yield b"m[1:2][0:1][0:n]\n\x02\x00" + words(1, 2, 24, 0, 1, 8, 0, 1, 2, 0, 1, 2)
    yield b"\n\x02\x01" + words(16, 3, 16, 0, 8, 1)


def elf() -> Iterator[bytes]:
    for pattern in ["gfx90a/symbols.*", "gfx90a/compute.*", "gfx11-generic/symbols.*", "ptx/[cs]*"]:
        yield from files(IMAGES, pattern)
    Path("lifetime.c").write_text(LIFETIME)
    for source in [Path("lifetime.c"), KERNELS / "symbols.c"]:
        common: list[str | Path] = ["-O1", "-I", ROOT / "include", source]
        small = "-Wl,-z,noseparate-code,-z,norelro,--hash-style=both,-soname,image"
        yield made("cc", "-shared", "-fPIC", "-s", small, *common)
        clang: list[str | Path] = [
            llvm("clang"),
            "-std=gnu23",
            "-ffreestanding",
            "-nogpulib",
            *common,
        ]
        yield made(*clang, "--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a")
        yield made(*clang, *NVIDIA, output="k.ptx")
        yield made(tool("cuda/bin/ptxas"), "-arch=sm_80", "k.ptx")
        for mode in ["none", "speed", "size"]:
            parts = ["--image3=kind=ptx,sm=80,file=k.ptx", "--compress-mode", mode]
            yield made(tool("cuda/bin/fatbinary"), "--64", *parts, flag="--create")
        yield made(*clang, *NVIDIA, "-c", "-emit-llvm")
        made(*clang, *NVIDIA, "-gline-directives-only", output="lines.ptx")
        yield made(tool("cuda/bin/ptxas"), "-arch=sm_80", "-lineinfo", "lines.ptx")
        yield made(tool("cuda/bin/ptxas"), "-arch=sm_80", "-c", "k.ptx", output="k.cubin")
        yield made(tool("cuda/bin/nvlink"), "-arch=sm_80", "k.cubin")


def spirv() -> Iterator[bytes]:
    yield from files(IMAGES, "spirv64/*")
    clang: list[str | Path] = [llvm("clang"), "--target=spirv64", "-cl-std=CL3.0", "-c", "-O2"]
    yield made(*clang, ROOT / "tests/spirv/kernels.cl", output="plain")
    yield made(tool("pocl/bin/spirv-link"), "plain")


def ptx() -> Iterator[bytes]:
    texts = [*files(IMAGES, "ptx/*.ptx"), *files(ROOT / "crates/davit-ptx/examples", "*.ptx")]
    yield from texts
    yield b"\f".join(texts[-2:])
    Path("lifetime.c").write_text(LIFETIME)
    for source in [Path("lifetime.c"), ROOT / "crates/davit-ptx/tests/engine/math.c"]:
        yield made(llvm("clang"), *NVIDIA, "-gline-tables-only", source)


def rpc() -> Iterator[bytes]:
    def stream(data: bytes) -> list[bytes]:
        whole = words(len(data)) + data
        return [whole[at : at + 64] for at in range(0, len(whole), 64)]

    text = stream(b"more than the fifty-six bytes that fit in the first packet\0")
    handle, numbers = [words(0x1000)], [words(200, 0x1000, 1)]
    conversions = b"%d %-8.3s|%*.*f %hhx %lld %c %p %n %% %a\0"
    block = struct.pack("<iQiidiqiQQd", -1, 8, 9, 2, 0.5, 300, 1 << 40, 65, 16, 0, 1e300)
    printing = stream(conversions) + stream(block) + text + [b""]
    calls = {opcode: numbers * 2 for opcode in [0, 1, 6, 7, 9, 10, 11, *range(13, 21)]}
    calls |= {opcode: text for opcode in [2, 3, 5, 27, 29]}
    calls |= {opcode: printing for opcode in [21, 22, 24, 25]}
    calls |= {4: handle + text, 23: handle + printing, 26: handle + printing, 28: text * 2}
    calls |= {8: text + [b"w+"], 12: text + handle, 0xFF: text + handle}
    for layout, mask, lanes in [(0, 1, 1), (5, 0b100101, 3), (7, 0b10000001, 2)]:
        for opcode, packets in calls.items():
            steps = b"".join((bytes([len(packet)]) + packet) * lanes for packet in packets)
            yield bytes([layout, opcode, 3, mask]) + steps


def protocol() -> Iterator[bytes]:
    # Each tag, with fields of zeros. A false length of a list soon runs out of bytes.
    yield from (bytes([kind, tag]) + bytes(80) for kind in (8, 9, 10) for tag in range(15))
    run(DAVIT, "cc", "-g", ROOT / "tests/record/arrays.c", "-o", "program")
    keep = './program; cp "$DAVIT_INTERNAL_PROFILE_FOLDER"/* counts'
    run(DAVIT, "profile", "--trace", "trace.json", "sh", "-c", keep)
    yield b"\x03" + Path("counts").read_bytes().rstrip(b"\0") + bytes(16 << 10)


def recordings() -> Iterator[bytes]:
    yield from files(ROOT / "tests/record/format-1", "*.launch")
    source = (ROOT / "tests/record/arrays.c").read_text()
    Path("small.c").write_text(source.replace("N = 1000", "N = 10").replace("100:500", "1:5"))
    run(DAVIT, "cc", "-g", "small.c", "-o", "program")
    run(DAVIT, "record", "-o", "saved", "./program", check=False)
    yield from files("saved", "*.launch")
    run(DAVIT, "run", "./program", check=False, LIBOMPTARGET_RECORD="1")
    yield from map(bytes.__add__, files(".", "*.layout"), files(".", "*.memory"))


def settings() -> Iterator[bytes]:
    yield from [b"cores(4)", b"{0:2,!1}:3:4,!{4},7", b"spread,close", b"%0.4n of %{num_threads} %%"]


def suppressions() -> Iterator[bytes]:
    yield b"# why\ndata-race grid.* src/my app/*.c\r\n* sum\n"


def spirv_passes() -> Iterator[bytes]:
    flags = ["-fopenmp", "-fopenmp-targets=spirv64-intel", "--no-offloadlib", "-S", "-emit-llvm"]
    for name in ["openmp/atomics.c", "two_files.c", "emptied.c"]:
        source = ROOT / "tests/spirv" / name
        yield made(llvm("clang"), *flags, "--offload-device-only", source)


# Each target's seeds, which are made in the working directory, and its longest input.
TARGETS: dict[str, tuple[Callable[[], Iterator[bytes]], int]] = {
    "containers": (containers, 8 << 10),
    "elf": (elf, 16 << 10),
    "spirv": (spirv, 32 << 10),
    "ptx": (ptx, 16 << 10),
    "rpc": (rpc, 2 << 10),
    "protocol": (protocol, 40 << 10),
    "recordings": (recordings, 20 << 10),
    "settings": (settings, 256),
    "spirv_passes": (spirv_passes, 64 << 10),
    "suppressions": (suppressions, 256),
}
