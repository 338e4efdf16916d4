#!/usr/bin/env bash
# Runs the LeNet and the batch norm examples on one device. Usage: stories.sh BIN_FOLDER DEVICE BATCH
set -euo pipefail
bin=$1 device=$2 batch=$3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

diff - <("$bin/lenet_with_pow" "$device" "$batch") <<<"the output and 9 gradients are finite on $device"
diff - <("$bin/save_batch_norm" "$work/norm.safetensors" "$device") <<<"saved from $device"
for dtype in f32 f16; do
  for rows in 6 1 33; do echo "$dtype on cpu, row $rows: 2 1.5 1 0.5 0 -0.5 -1 -1.5 -2 -2.5"; done
done | diff - <("$bin/load_batch_norm" "$work/norm.safetensors" "$device")
diff - <("$bin/fusewright" run "$work/norm.safetensors" --input x=4 --dim N=1 --device "$device") \
  <<<$'y: f32[1, 10]\n[[2.0, 1.5, 1.0, 0.5, 0.0, -0.5, -1.0, -1.5, -2.0, -2.5]]'
"$bin/fusewright" check "$work/norm.safetensors" --dim N=6 --device "$device"
