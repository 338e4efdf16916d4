#!/usr/bin/env bash
# Runs a program on the real GPU if there is one, and otherwise on the simulator, if that was built.
# Usage: with_gpu.sh BUILD_FOLDER PROGRAM [ARGUMENTS...]
set -euo pipefail
build=$1
shift
if [[ $("$build/bin/fusewright" info) != *cuda:0* ]]; then
  export LD_LIBRARY_PATH=$build/sim${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
fi
exec "$@"
