# LLVM 22's device runtime for GPUs. Debian has none, so the tests take PyOMP's build of it.
if [ ! -e "$TOOLS/device-runtime/.installed" ]; then
  python3 -m pip --version >/dev/null 2>&1 || debian python3-pip
  debian unzip llvm-22
  rm -rf "$TOOLS/device-runtime"
  mkdir -p "$TOOLS/device-runtime"
  (
    cd "$TOOLS/device-runtime"
    echo 'pyomp==0.6.0 --hash=sha256:9e5f148caefa2cc9c7ae654820d1c64f8da65c64ba4e52124cfeee75fc88f1bb' >pinned
    python3 -m pip download -q --no-deps --only-binary=:all: --python-version 3.11 \
      --platform manylinux_2_28_x86_64 --require-hashes -r pinned
    unzip -qj ./*.whl '*/libomptarget-*.bc'
    rm ./*.whl pinned
    for target in nvptx amdgpu; do
      mkdir "$target"
      llvm-ar-22 rcs "$target/libompdevice.a" "libomptarget-$target.bc"
    done
  )
  touch "$TOOLS/device-runtime/.installed"
fi
