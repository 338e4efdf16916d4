#!/usr/bin/env bash
# Installs the build, then builds and runs the examples against it from outside the checkout.
set -euo pipefail
source_folder=$1
build_folder=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cmake --install "$build_folder" --prefix "$work/prefix" >/dev/null
cp -r "$source_folder/examples" "$work/examples"
cmake -S "$work/examples" -B "$work/build" -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build "$work/build"

diff - <("$work/build/first_program" | sed -n 1,6p) <<'TEXT'
y = f32[3] [0.025, 1.0, 8.0]
with e = 3, the last is 16
loss = 9.025
dx = f32[3] [0.1, 1.0, 12.0]
weighted dx = f32[3] [0.1, 1.0, 24.0]
1 kernel, 0 bytes of temporary memory
TEXT
diff - <("$work/build/borrow_eigen") <<'TEXT'
0.125  0.25 0.625
 0.25  0.25   0.5
TEXT
diff - <("$work/prefix/bin/fusewright" run -e 'x + 1' --input 'x=[1]' --device cpu) <<<'out: f32[1] [2.0]'
