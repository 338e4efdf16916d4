#!/usr/bin/env bash
# Makes the wheel and the archive, and uses both in a system that has only Python.
set -euo pipefail
cd "$(dirname "$0")/../.."
. tests/systems/debian.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod a+rx "$work"

make wheel package WHEEL_PYTHON=/usr/bin/python3
version=$(/usr/bin/python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')
build/venv/bin/pip download --quiet --only-binary :all: --python-version "$version" --dest "$work/wheels" \
  "$(ls -t dist/*.whl | head -n 1)[cuda]"
[ "$(stat -c %s "$work"/wheels/fusewright-*manylinux*.whl)" -le 70000000 ]
sed -n '/^```python$/,/^```$/{/^```python$/d;/^```$/q;p}' README.md >"$work/example.py"
tail -n 1 "$work/example.py" | sed 's/.*# //' >"$work/expected"

mkdir "$work/archive"
tar -xzf build/packages/*standalone*.tar.gz -C "$work/archive" --strip-components=1
cmake -S examples -B "$work/examples" -DCMAKE_PREFIX_PATH="$work/archive" >/dev/null
cmake --build "$work/examples" --target first_program

cat >"$work/inside.sh" <<TEXT
set -e
cd "$work"
python3 -m venv env
env/bin/pip install --quiet --no-index --find-links wheels 'fusewright[cuda]'
env/bin/python example.py | diff - expected
for command in env/bin/fusewright archive/bin/fusewright; do
  \$command run -e 'tan(x)' --input 'x=[0]' | grep -Fx 'out: f32[1] [0.0]'
done
env/bin/fusewright dump -e 'x + 1' --input 'x=[1]' --emit ptx | grep -F .entry
examples/first_program | grep -Fx 'loss = 9.025'
TEXT
bootstrap /dev/null --variant=essential --include=python3-venv,libstdc++6 \
  --customize-hook="copy-in $work $(dirname "$work")" --customize-hook="chroot \"\$1\" sh $work/inside.sh"

build/venv/bin/pip install --quiet --no-deps --target "$work/site" "$work"/wheels/fusewright-*.whl
PYTHONPATH=$work/site build/venv/bin/python -B -m pytest -m long tests/systems/test_neighbours.py
