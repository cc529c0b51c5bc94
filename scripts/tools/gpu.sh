# NVIDIA's assembler and linker, which turn PTX into cubins, with cuda.h and the stub libcuda.
conda_forge cuda cuda-nvcc-tools=12 cuda-driver-dev=12 cuda-cudart-dev=12
# clang wants the toolkit's usual layout.
mkdir -p "$TOOLS/cuda/include"
ln -sfn "$TOOLS"/cuda/targets/x86_64-linux/include/* "$TOOLS/cuda/include/"
ln -sfn targets/x86_64-linux/lib "$TOOLS/cuda/lib64"

# AMD's real runtime. Without a GPU it still shows that davit finds every function in it.
conda_forge hip hip-runtime-amd=6.3

# AMD's headers. The package is only unpacked, so that other tests find no HIP on the system.
if [ ! -d "$TOOLS/hip-headers" ]; then
  download=$(mktemp -d)
  update_apt
  (cd "$download" && apt-get download -qq libamdhip64-dev && dpkg -x ./*.deb tree)
  mv "$download/tree/usr/include" "$TOOLS/hip-headers"
  rm -rf "$download"
fi
