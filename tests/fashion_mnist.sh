#!/usr/bin/env bash
# Trains the example, and checks that stopping and resuming changes no weight. Usage: fashion_mnist.sh PROGRAM
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
train() { "$program" --device cpu --checkpoint "$work/$1" "${@:2}"; }
program=$1

train whole --steps 40
train resumed --steps 15
train resumed --steps 40
cmp "$work/whole" "$work/resumed"
train whole | tee "$work/log"
awk '/^test accuracy/ { reached = $3 + 0 >= 88 } END { exit !reached }' "$work/log"
