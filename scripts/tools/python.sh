# The checkers of the Python scripts.
if [ ! -x "$TOOLS/python/bin/mypy" ]; then
  python3 -m ensurepip --version >/dev/null 2>&1 || debian python3-venv
  python3 -m venv "$TOOLS/python"
  "$TOOLS/python/bin/pip" install -q ruff mypy
fi
