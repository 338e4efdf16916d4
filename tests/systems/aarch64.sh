#!/usr/bin/env bash
# Cross-compiles the library and the command, and runs the demo under QEMU.
set -euo pipefail
cd "$(dirname "$0")/../.."
. tests/systems/debian.sh
build=$PWD/build-aarch64
root=$build/root

if [ ! -d "$root" ]; then
  mkdir -p "$build"
  libraries=(libc6-dev "libstdc++-$(aarch64-linux-gnu-g++ -dumpversion)-dev" "$(scripts/setup.sh --llvm)"
             lib{sleef,dnnl,eigen3,fmt,xxhash,cli11,onnx,protobuf,zip}-dev nlohmann-json3-dev)
  bootstrap "$root.partial" --variant=extract --arch=arm64 --include="${libraries[*]}"
  # Absolute links would lead to this machine's own libraries.
  find "$root.partial" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$root.partial$(readlink "$link")" "$link"
  done
  mv "$root.partial" "$root"
fi
cmake --preset default -B "$build" --toolchain cmake/aarch64.cmake -DCMAKE_SYSROOT="$root" \
  -DFUSEWRIGHT_WERROR=ON --log-level=WARNING
cmake --build "$build" -j "$(nproc)"

printf '#!/bin/sh\nexec qemu-aarch64 -cpu cortex-a76 -L "%s" "%s" "$@"\n' "$root" "$build/bin/fusewright" >"$build/emulated"
chmod +x "$build/emulated"
scripts/demo.sh "$build/emulated"
