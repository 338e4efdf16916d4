#!/usr/bin/env bash
# Installs and packs the build, and runs the examples against each form from outside the checkout.
set -euo pipefail
source_folder=$1
build_folder=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

check_first_program() {
  diff - <("$1" | sed -n 1,6p) <<'TEXT'
y = f32[3] [0.025, 1.0, 8.0]
with e = 3, the last is 16
loss = 9.025
dx = f32[3] [0.1, 1.0, 12.0]
weighted dx = f32[3] [0.1, 1.0, 24.0]
1 kernel, 0 bytes of temporary memory
TEXT
}

cp -r "$source_folder/examples" "$work/examples"
if [ "${3:-}" = fetch ]; then
  cat >"$work/CMakeLists.txt" <<TEXT
cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES CXX)
include(FetchContent)
FetchContent_Declare(fusewright GIT_REPOSITORY file://$source_folder GIT_TAG $(git -C "$source_folder" rev-parse HEAD))
FetchContent_MakeAvailable(fusewright)
add_subdirectory(examples)
TEXT
  cmake -S "$work" -B "$work/build" >/dev/null
  cmake --build "$work/build" --target first_program -j "$(nproc)" >/dev/null
  check_first_program "$work/build/examples/first_program"
  exit
fi

cmake --install "$build_folder" --prefix "$work/prefix" >/dev/null
cmake -S "$work/examples" -B "$work/build" -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build "$work/build" --target first_program borrow_eigen
check_first_program "$work/build/first_program"
diff - <("$work/build/borrow_eigen") <<'TEXT'
0.125  0.25 0.625
 0.25  0.25   0.5
TEXT

cmake -S "$work/examples/exported" -B "$work/exported" -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build "$work/exported"
diff - <("$work/exported/smooth_signal") <<<'4 6 3 1.5 have the energy 63.25, whose slope along the rate is 136'
if ldd "$work/exported/smooth_signal" | grep -v 'vdso\|ld-linux\|libc\.\|libm\.'; then exit 1; fi

# The library exports nothing of other namespaces, and of `detail` only what the headers name.
nm -D --defined-only --extern-only "$(find "$work/prefix" -name libfusewright.so)" | cut -d' ' -f3 | c++filt --no-params |
  sed -E 's/^(typeinfo for|typeinfo name for|vtable for) //; s/[[(<].*//' | sort -u >"$work/exports"
if grep -v '^fusewright::' "$work/exports"; then exit 1; fi
sed -E 's/^fusewright::(detail::|nn::|optim::)?//; s/::.*//; s/^operator.*/operator/' "$work/exports" | sort -u |
  while read -r name; do
    grep -rqw "$name" "$work/prefix/include" || { echo "$name is exported, but is in no header" && exit 1; }
  done

cpack --config "$build_folder/CPackConfig.cmake" -B "$work/packages" >/dev/null
mkdir "$work/tar"
tar -xzf "$work"/packages/*.tar.gz -C "$work/tar" --strip-components=1
dpkg-deb -x "$work"/packages/*.deb "$work/deb"
depends=$(dpkg-deb -f "$work"/packages/*.deb Depends)
[[ $depends == *libllvm[1-9]* && $depends == *libsleef* ]] || { echo "The .deb depends only on $depends" && exit 1; }
for prefix in "$work/tar" "$work/deb/usr"; do
  diff - <("$prefix/bin/fusewright" run -e 'x + 1' --input 'x=[1]' --device cpu) <<<'out: f32[1] [2.0]'
  description=$(find "$prefix" -name fusewright.pc)
  read -ra flags < <(pkg-config --cflags --libs "$description")
  c++ -std=c++20 "$work/examples/first_program.cpp" "${flags[@]}" -o "$work/program"
  LD_LIBRARY_PATH=$(dirname "$description")/.. check_first_program "$work/program"
done
