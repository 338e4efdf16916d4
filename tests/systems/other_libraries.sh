#!/usr/bin/env bash
# Builds with other versions of the libraries, and runs the tests that depend on those. The
# arguments go to CMake. Without any, it tries the oldest and the newest LLVM that the system packages.
set -euo pipefail
cd "$(dirname "$0")/../.."

try() {
  rm -f build-other/CMakeCache.txt
  cmake --preset default -B build-other --log-level=WARNING -DFUSEWRIGHT_{TESTS,WERROR}=ON "$@"
  cmake --build build-other -j "$(nproc)" --target test_{ops,codegen,nn,export}
  build-other/bin/fusewright info | grep -E '^(LLVM|oneDNN)'
  ctest --test-dir build-other --output-on-failure -j "$(nproc)" -R '^(ops|codegen|nn|export|demo)$'
}

if [ $# -gt 0 ]; then
  try "$@"
  exit
fi
mapfile -t versions < <(apt-cache pkgnames llvm- | sed -En 's/^llvm-(1[5-9]|[2-9][0-9])-dev$/\1/p' | sort -n)
[ ${#versions[@]} -gt 1 ] || { echo "apt knows of no second LLVM; run apt-get update" && exit 1; }
for version in "${versions[0]}" "${versions[-1]}"; do
  scripts/setup.sh "llvm-$version-dev"
  try -DLLVM_ROOT="/usr/lib/llvm-$version"
done
