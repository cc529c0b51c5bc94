# PyOMP, with the Numba that it brings.
debian python3-venv
if [ ! -e "$TOOLS/pyomp/.installed" ]; then
  python3 -m venv --clear "$TOOLS/pyomp"
  "$TOOLS/pyomp/bin/pip" install -q pyomp==0.6.0
  touch "$TOOLS/pyomp/.installed"
fi
