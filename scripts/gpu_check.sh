#!/usr/bin/env bash
# Checks fusewright on a real GPU. docs/cuda.md describes the steps.
#
#   scripts/gpu_check.sh pack                  On Debian: gathers the small libraries into build-deps/.
#   scripts/gpu_check.sh [--rehearse] [STEP] [DIR]   Runs one step, or all. Each leaves DIR/STEP.tar.gz.
set -euo pipefail
cd "$(dirname "$0")/.."

steps=(build test python bench-f32 bench-bf16 bench-named profile-f32 profile-bf16)
seconds_per_step=470
build="build-gpu"
python=${PYTHON:-python3}
cores=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)

pack() {
  scripts/setup.sh build test python
  local packages
  mapfile -t packages < <(dpkg-query -W -f '${db:Status-Status} ${Package}\n' 'libfmt*' 'libbenchmark*' \
    libcli11-dev libxxhash-dev nlohmann-json3-dev libgtest-dev libgmock-dev librapidcheck-dev | sed -n 's/^installed //p')
  rm -rf build-deps
  mkdir build-deps
  dpkg -L "${packages[@]}" | grep -E '^/usr/(include|lib|share/cmake)/' |
    tar -c --no-recursion -T - 2>/dev/null | tar -x -C build-deps --strip-components=1
  # These hold no compiled code, so they suit any version of Python.
  build/venv/bin/pip install --quiet --disable-pip-version-check --no-compile --target build-deps/python \
    -r <(grep -hE '^(nanobind|pytest)' scripts/requirements-{python,pytorch}.txt)
  echo "Take build-deps/ ($(du -sh build-deps | cut -f1)) along with the sources."
}

# Usage: job NAME COMMAND... Logs the command, and stops it when the step's time is up.
job() {
  local name=$1 status=0 began=$SECONDS left=$((deadline - SECONDS))
  shift
  if ((left > 0)); then
    timeout --kill-after 5 $left "$@" >"$logs/$name.log" 2>&1 || status=$?
  else
    echo "It was not started." >"$logs/$name.log"
    status=124
  fi
  if ((status == 0)); then
    echo "passed: $name ($((SECONDS - began)) s)"
  else
    echo "FAILED: $name, $( ((status == 124)) && echo "out of time" || echo "status $status")" | tee -a "$logs/failures"
  fi
  return $status
}

# A job in the background, with at most one on each core. `wait` ends them.
start() {
  while (($(jobs -pr | wc -l) >= cores)); do wait -n || true; done
  job "$@" &
}

# Usage: compile TARGET... A machine may be new at each step, so each builds what it needs.
compile() {
  local with_python=OFF generator=()
  [[ " $* " != *" python_ops "* ]] || with_python=ON
  ! command -v ninja >/dev/null || generator=(-G Ninja)
  job configure cmake -S . -B $build "${generator[@]}" -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O1 \
    -DFUSEWRIGHT_LLVM=OFF -DFUSEWRIGHT_ONNX=OFF -DFUSEWRIGHT_NPZ=OFF -DFUSEWRIGHT_TESTS=ON -DFUSEWRIGHT_BENCHMARKS=ON \
    -DFUSEWRIGHT_PYTHON=$with_python -DPython_EXECUTABLE="$(command -v "$python")" -DCMAKE_PREFIX_PATH="$PWD/build-deps" &&
    job compile cmake --build $build -j "$cores" --target fusewright_command "${stand_ins[@]}" "$@" &&
    job info $build/bin/fusewright info &&
    job first_kernel $build/bin/fusewright run -e 'x + 1' --input x=1 --device cuda
}

suites=(graph autodiff ops fuser codegen runtime nn)

step_build() { compile "${suites[@]/#/test_}" && cat "$logs/info.log"; }

# Usage: start_sanitized TOOL NAME COMMAND...
start_sanitized() {
  # Running out of memory and borrowing a bad pointer are errors on purpose, so API errors are not reported.
  local tool=(compute-sanitizer --tool "$1" --error-exitcode 1 --report-api-errors no)
  # The simulator makes such checks itself.
  ! $rehearses || tool=()
  start "$1-$2" "${tool[@]}" "${@:3}"
}

step_test() {
  compile "${suites[@]/#/test_}" || return
  local suite tool tools=(memcheck racecheck initcheck synccheck)
  ! $rehearses || tools=(memcheck)
  for suite in "${suites[@]}"; do start "$suite" "$build/bin/test_$suite" '--gtest_filter=*Cuda*-*Long*' --gtest_brief=1; done
  for tool in "${tools[@]}"; do
    start_sanitized "$tool" runtime $build/bin/test_runtime '--gtest_filter=*Memory*/Cuda:Cuda.*:CudaReductions.*' --gtest_brief=1
    start_sanitized "$tool" workloads $build/bin/test_fuser --gtest_brief=1 \
      '--gtest_filter=On/Workloads.AgreeWithF64/Cuda:CudaPacks.*:CudaRecentring.*:CudaRows.*:CudaScatters.*:CudaSorts.*'
  done
  wait
}

step_python() {
  compile python_ops || return
  # Without this, a PyTorch that cannot reach the GPU would skip its tests.
  $rehearses || job pytorch_sees_gpu "$python" -c 'import torch; torch.ones(1, device="cuda")'
  start arrays "$python" -m pytest tests/python/test_arrays.py
  start backend "$python" -m pytest tests/pytorch/test_on_gpu.py tests/pytorch/test_cuda_graphs.py -rs
  wait
  tail -n 20 "$logs/backend.log"
}

# Usage: step_bench f32|bf16|named
step_bench() {
  compile python_ops threaded_copy || return
  local flags=(--dtype "$1") rows=(--device cuda --parts workloads shapes products --rounds 5)
  [ "$1" != named ] || flags=(--named)
  # PyTorch and JAX do not run on the simulator.
  ! $rehearses || rows=(--device cpu --parts small --only pow_where rope --rounds 1)
  job peers "$python" -m peers --build $build --output "$logs" "${flags[@]}" "${rows[@]}"
  cat "$logs/peers.md"
}

# Usage: step_profile f32|bf16
step_profile() {
  compile || return
  job graphs "$python" bench/budget/cases.py "$1" "$logs" || return
  local graph name metrics=gpu__time_duration.sum,dram__throughput.avg.pct_of_peak_sustained_elapsed,dram__bytes.sum
  metrics+=,smsp__thread_inst_executed.sum,launch__registers_per_thread,sm__warps_active.avg.pct_of_peak_sustained_active
  for graph in "$logs"/*.fw; do
    name=$(basename "$graph" .fw)
    if $rehearses; then
      job "$name" $build/bin/fusewright explain "$graph" --device cuda
    else
      job "$name" ncu --clock-control none --metrics "$metrics" $build/bin/fusewright run "$graph" --random --device cuda
    fi
  done
  grep -E 'time_duration|dram__throughput' "$logs"/*.log | sed "s|$logs/||; s/  */ /g" || true
}

run_step() {
  echo "== $1"
  logs=$(mktemp -d)
  deadline=$((SECONDS + seconds_per_step))
  local name failures=()
  "step_${1%%-*}" "${1#*-}" || true
  [ ! -f "$logs/failures" ] || mapfile -t failures < <(sed 's/FAILED: //; s/,.*//' "$logs/failures")
  for name in "${failures[@]}"; do
    echo "---- the end of $name.log"
    tail -n 30 "$logs/$name.log" | cut -c 1-200
  done
  tar -czf "$archives/$1.tar.gz" -C "$logs" .
  rm -rf "$logs"
  echo "$1: ${#failures[@]} failed${failures[*]:+ (${failures[*]})}. The logs are in $archives/$1.tar.gz"
  ((${#failures[@]} == 0))
}

if [ "${1:-}" = pack ]; then
  pack
  exit
fi

rehearses=false
stand_ins=()
if [ "${1:-}" = --rehearse ]; then
  shift
  rehearses=true
  stand_ins=(simulator simulated_cublas)
  seconds_per_step=3600
  export LD_LIBRARY_PATH=$PWD/$build/sim${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
fi
if [[ -n ${1:-} && " ${steps[*]} " == *" $1 "* ]]; then
  steps=("$1")
  shift
elif [[ ${1:-} =~ ^(-|bench|profile)[^/]*$ ]]; then
  echo "Usage: $0 [--rehearse] [STEP] [DIR], where STEP is pack or one of: ${steps[*]}" >&2
  exit 2
fi
archives=${1:-$build/logs}
mkdir -p "$archives"

export PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin PYTHONPATH=$PWD/$build/python:$PWD/bench:$PWD/build-deps/python
export FUSEWRIGHT_REQUIRE_CUDA=1 FUSEWRIGHT_CACHE_MIB=0 PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
# JAX would otherwise take most of the GPU's memory for itself.
export XLA_PYTHON_CLIENT_PREALLOCATE=false
status=0
for step in "${steps[@]}"; do run_step "$step" || status=1; done
exit $status
