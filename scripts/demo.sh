#!/usr/bin/env bash
# Shows the whole chain on one graph. The argument is the fusewright command.
set -euo pipefail
fusewright=$(realpath "$1")
cd "$(dirname "$0")/.."
graph=(examples/pow_where.fw --grad x,e)

heading() { printf '\n== %s ==\n\n' "$1"; }

heading "The graph"
cat examples/pow_where.fw

heading "Its fusion groups, with the gradients for x and e"
"$fusewright" explain "${graph[@]}"

heading "Its CUDA C"
"$fusewright" dump "${graph[@]}" --emit cuda

heading "NVRTC"
nvrtc=$("$fusewright" info | sed -n 's/^NVRTC *//p')
if [[ $nvrtc == unavailable* ]]; then
  echo "NVRTC was skipped, since it is $nvrtc"
else
  bytes=$("$fusewright" dump "${graph[@]}" --emit cubin --arch sm_90 | wc -c)
  echo "NVRTC $nvrtc compiled it to a CUBIN of $bytes bytes for sm_90"
fi

heading "Its value and gradients at x = [0.25, 1, 2] and e = [2, 0, 2]"
"$fusewright" run -e 'where(x > 0.5, pow(x, e) * x, x * 0.1)' --grad x,e --device cpu \
  --input 'x=[0.25, 1, 2]' --input 'e=[2, 0, 2]'

heading "Fused beside unfused, forward and backward"
"$fusewright" info | grep '^cpu'
"$fusewright" bench "${graph[@]}" --device cpu
if [[ $("$fusewright" info) == *cuda:0* ]]; then
  echo
  "$fusewright" bench "${graph[@]}" --device cuda
fi
