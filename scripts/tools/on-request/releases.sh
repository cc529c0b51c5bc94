# The releases of LLVM that `make test` leaves out, each with its own linker wrapper. They take 4 GB,
# and those from Debian's unstable suite change from week to week.
debian patchelf debian-archive-keyring

# from_suite SUITE FOLDER PACKAGE...: unpacks the packages and all that they need into $TOOLS/FOLDER,
# through an apt state of their own. LLVM's programs there get that suite's loader and C library.
from_suite() {
  local suite=$1 root=$TOOLS/$2 state mirror libraries program
  shift 2
  [ "$(cat "$root/.installed" 2>/dev/null)" = "$*" ] && return
  rm -rf "$root"
  state=$(mktemp -d)
  mkdir -p "$root" "$state"/{lists/partial,cache/archives/partial,none,packages}
  touch "$state/status"
  update_apt
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$state/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::sourcelist=$state/sources.list" -o "Dir::Etc::sourceparts=$state/none"
    -o "Dir::State::lists=$state/lists" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state/cache"
    -o APT::Sandbox::User=root)
  "${apt[@]}" update
  (
    cd "$state/packages"
    # Programs are built against this system's headers and libraries, so it needs no compiler's.
    "${apt[@]}" install --simulate --no-install-recommends "$@" | awk '/^Inst/ { print $2 }' |
      grep -Ev '^(python|libpython|binutils|linux-libc|libc6-dev|lib(gcc|stdc..|objc)-.*-dev)' |
      xargs "${apt[@]}" download
    for package in *.deb; do dpkg -x "$package" "$root"; done
  )
  rm -rf "$state"
  libraries=$root/usr/lib/x86_64-linux-gnu
  for program in "$root"/usr/lib/llvm-*/bin/*; do
    if [ ! -L "$program" ] && patchelf --print-interpreter "$program" >/dev/null 2>&1; then
      patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" --force-rpath \
        --set-rpath "$libraries:\$ORIGIN/../lib" "$program"
    fi
  done
  # A library with a run path of its own would not search the program's.
  find "$libraries" "$root"/usr/lib/llvm-*/lib -maxdepth 1 -type f \( -iname 'lib*LLVM*.so*' -o -name 'libclang*.so*' \
    -o -name 'libMLIR*.so*' \) -exec patchelf --remove-rpath {} +
  echo "$*" >"$root/.installed"
}

from_suite trixie llvm18 clang-18 clang-tools-18 lld-18 libomp-18-dev
from_suite sid llvm21 clang-21 clang-tools-21 lld-21 llvm-21 flang-21 liboffload-21-dev libomp-21-dev
from_suite sid llvm23 clang-23 clang-tools-23 lld-23 llvm-23 flang-23 liboffload-23-dev libomp-23-dev
conda_forge llvm20 clang=20 clangxx=20 clang-tools=20 llvm-openmp=20
# Its device link asks for a plugin of GNU ld's that conda-forge does not build.
rm -f "$TOOLS/llvm20/bin/x86_64-conda-linux-gnu-ld"
printf '#!/bin/sh\nexec %s/ld.lld "$@"\n' "$(llvm-config-22 --bindir)" >"$TOOLS/llvm20/bin/x86_64-conda-linux-gnu-ld"
chmod +x "$TOOLS/llvm20/bin/x86_64-conda-linux-gnu-ld"

# Debian's builds of libomp need their own suite's C library.
conda_forge libomp18 llvm-openmp=18
conda_forge libomp21 llvm-openmp=21
conda_forge libomp23 llvm-openmp=23
for release in 18 21 23; do
  ln -sf "$TOOLS/libomp$release/lib/libomp.so" "$TOOLS/llvm$release/usr/lib/llvm-$release/lib/libomp.so"
done

# So does flang's runtime, but only for the C23 spellings of two functions.
find "$TOOLS"/llvm2[13] -name libflang_rt.runtime.a -exec \
  objcopy --redefine-sym __isoc23_strtol=strtol --redefine-sym __isoc23_strtoul=strtoul {} \;
