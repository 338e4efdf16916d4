#!/usr/bin/env bash
# Checks fusewright on a real GPU: the CUDA tests, compute-sanitizer and the benchmark.
#
#   scripts/gpu_check.sh pack   On Debian: gathers the small libraries into build-deps/.
#   scripts/gpu_check.sh [DIR]  On the GPU machine, which needs only a compiler, CMake, the CUDA Toolkit
#                               and that folder. Logs go to DIR, by default build-gpu/logs.
set -euo pipefail
cd "$(dirname "$0")/.."

pack() {
  scripts/setup.sh build test
  local packages
  mapfile -t packages < <(dpkg-query -W -f '${db:Status-Status} ${Package}\n' 'libfmt*' 'libbenchmark*' \
    libcli11-dev libxxhash-dev nlohmann-json3-dev libgtest-dev libgmock-dev librapidcheck-dev | sed -n 's/^installed //p')
  rm -rf build-deps
  mkdir build-deps
  dpkg -L "${packages[@]}" | grep -E '^/usr/(include|lib|share/cmake)/' |
    tar -c --no-recursion -T - 2>/dev/null | tar -x -C build-deps --strip-components=1
  echo "Take build-deps/ ($(du -sh build-deps | cut -f1)) along with the sources."
}

if [ "${1:-}" = pack ]; then
  pack
  exit
fi

export PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
logs=${1:-build-gpu/logs}
mkdir -p "$logs"
cmake -S . -B build-gpu -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O1 -DFUSEWRIGHT_LLVM=OFF -DFUSEWRIGHT_ONNX=OFF \
  -DFUSEWRIGHT_TESTS=ON -DFUSEWRIGHT_BENCHMARKS=ON -DCMAKE_PREFIX_PATH="$PWD/build-deps" >"$logs/configure.log"
cmake --build build-gpu -j "$(nproc)" >"$logs/build.log"
build-gpu/bin/fusewright info | tee "$logs/info.log"
build-gpu/bin/fusewright run -e 'x + 1' --input x=1 --device cuda

export FUSEWRIGHT_REQUIRE_CUDA=1 FUSEWRIGHT_CACHE_MIB=0
failures=0
started=()
# Runs a job in the background under a time limit, and logs its output.
start() {
  local name=$1 seconds=$2
  shift 2
  if timeout "$seconds" "$@" >"$logs/$name.log" 2>&1; then echo "passed: $name"; else
    echo "FAILED: $name (see $logs/$name.log)"
    false
  fi &
  started+=($!)
}
finish() {
  local job
  for job in "${started[@]}"; do wait "$job" || failures=$((failures + 1)); done
  started=()
}

for folder in graph autodiff ops fuser codegen runtime nn; do
  start "$folder" 240 "build-gpu/bin/test_$folder" '--gtest_filter=*Cuda*-*Long*'
done
# Running out of memory and borrowing a bad pointer are errors on purpose, so API errors are not reported.
for tool in memcheck racecheck initcheck synccheck; do
  start "$tool" 240 compute-sanitizer --tool "$tool" --error-exitcode 1 --report-api-errors no \
    build-gpu/bin/test_runtime '--gtest_filter=*Memory*/Cuda:Cuda.*:CudaReductions.*'
done
finish

# Alone, so that nothing disturbs its times.
start bench 180 build-gpu/bin/fusewright_bench --benchmark_counters_tabular=true --device=cuda
finish
cat "$logs/bench.log"
exit $((failures > 0))
