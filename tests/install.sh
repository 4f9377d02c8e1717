#!/usr/bin/env bash
# Installs the committed code as users do, from a wheel and from a git URL, and runs it away from the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
uv=$checkout/.venv/bin/uv
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

git clone --quiet "$checkout" source
"$uv" build --quiet --wheel --out-dir dist source
mv source/examples/eight_cells.py .
rm -rf source
# Most Airflow projects have modules of these names.
mkdir jobs
touch schemas.py jobs/__init__.py

install() {
  "$uv" venv --quiet --python "$checkout/.venv/bin/python" "$1"
  "$uv" pip install --quiet --python "$1/bin/python" --constraint "$checkout/requirements.lock" "$2"
  "$1/bin/python" eight_cells.py | grep rul_cycles_p50
}
install from-wheel dist/*.whl
install from-git "fadecast @ git+file://$checkout@$(git -C "$checkout" rev-parse HEAD)"

# The two hold the same files, so one demo speaks for both.
diff --recursive --exclude __pycache__ from-{wheel,git}/lib/python3*/site-packages/fadecast
from-git/bin/fadecast demo
echo "The wheel and the git URL both install and run."
