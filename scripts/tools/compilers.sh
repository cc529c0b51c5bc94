# The other compilers whose programs davit runs: flang 22, clang 19 and clang 23.
debian flang-22 libllvm19

# Unpacked, since libomp-19-dev cannot be installed beside libomp-22-dev.
if [ ! -e "$TOOLS/clang19/.installed" ]; then
  rm -rf "$TOOLS/clang19"
  mkdir -p "$TOOLS/clang19/packages"
  update_apt
  (
    cd "$TOOLS/clang19/packages"
    apt-get download -qq clang-19 clang-tools-19 libclang-cpp19 libclang1-19 libclang-common-19-dev \
      llvm-19 llvm-19-linker-tools lld-19 libomp-19-dev libomp5-19
    for package in *.deb; do dpkg -x "$package" ..; done
  )
  rm -r "$TOOLS/clang19/packages"
  touch "$TOOLS/clang19/.installed"
fi

conda_forge clang23 clang=23 clangxx=23 llvm-openmp=23
