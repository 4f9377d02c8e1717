#!/usr/bin/env bash
# Installs the committed code in each way that users do, and runs it away from the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
uv=$checkout/.venv/bin/uv
python=$checkout/.venv/bin/python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

git clone --quiet "$checkout" source
git clone --quiet --config core.symlinks=false "$checkout" source-without-links
git -C source archive --prefix fadecast-main/ --output "$work/source.zip" HEAD
# This builds the source distribution, and then the wheel from that.
"$uv" build --quiet --out-dir dist source
# What every install must hold: the package as a checkout shows it through its links.
cp --recursive --dereference source/fadecast expected
mv source/examples/eight_cells.py .
rm -rf source
# Most Airflow projects have modules of these names.
mkdir jobs
touch schemas.py jobs/__init__.py

install_and_run() {
  "$uv" venv --quiet --python "$python" "$1"
  "$uv" pip install --quiet --python "$1/bin/python" --constraint "$checkout/requirements.lock" "$2"
  diff --recursive expected "$1"/lib/python3*/site-packages/fadecast
  "$1/bin/python" eight_cells.py | grep rul_cycles_p50
}
install_and_run from-wheel dist/*.whl
install_and_run from-git "fadecast @ git+file://$checkout@$(git -C "$checkout" rev-parse HEAD)"

# These two have text files in place of the links. If they install the same files, they run the same.
install_without_dependencies() {
  "$uv" pip install --quiet --python "$python" --no-deps --target "$1" "$2"
  diff --recursive expected "$1/fadecast"
}
install_without_dependencies from-zip ./source.zip
install_without_dependencies from-clone ./source-without-links

# An editable install cannot work without the links, and must say so.
if "$uv" pip install --python "$python" --no-deps --target editable --editable ./source-without-links 2>refusal; then
  echo "An editable install without symbolic links succeeded, and holds no code." >&2
  exit 1
fi
grep --quiet "needs symbolic links" refusal

# All hold the same files, so one demo speaks for them.
from-git/bin/fadecast demo
echo "The wheel, the git URL, a source zip and a clone without symbolic links all install."
