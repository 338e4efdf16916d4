#!/usr/bin/env bash
# Usage: run.sh FUZZER FORMAT. An input that fails is left in this folder.
set -euo pipefail
options=(-max_len=8192 -timeout=120 -rss_limit_mb=6144 -artifact_prefix="$PWD/$2-")
if [ -n "${FUZZ_SECONDS:-}" ]; then
  options+=(-max_total_time="$FUZZ_SECONDS")
else
  options+=(-seed=1 -runs=5000)
  rm -rf "found/$2"
fi
mkdir -p "found/$2"
trap 'rm -f input-*."$2"' EXIT
"$1" "${options[@]}" "found/$2" "seeds/$2"
