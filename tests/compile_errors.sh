#!/usr/bin/env bash
# A common slip in C++ gives one error, which says what to write. Usage: COMPILER INCLUDE_FOLDER
set -euo pipefail
compiler=$1
include=$2

expect() {
  local standard=$1 statement=$2 wanted=$3 header=${4:-fusewright} output
  if output=$("$compiler" -std="$standard" -fsyntax-only -I "$include" -x c++ - 2>&1 <<TEXT
#include <fusewright/$header.h>
int main() { $statement }
TEXT
  ); then
    echo "This compiled: $statement" && exit 1
  fi
  [[ $(grep -c 'error:' <<<"$output") == 1 && $output == *"$wanted"* ]] || { echo "$output" && exit 1; }
}

for header in fusewright ops tensor jit nn npy; do expect c++17 '' 'needs C++20' $header; done
expect c++20 'fusewright::Value x; max(x - 100, 0.0);' 'fw::maximum'
expect c++20 'fusewright::Value x; x[0] = x;' 'const '
expect c++20 'fusewright::Value x; cumsum(x, true);' 'an axis is an integer'
expect c++20 'fusewright::Value x; sum(x, {0, true});' 'an axis is an integer'
expect c++20 'fusewright::gradcheck([](fusewright::Value x, double a) { return x * a; }, {});' 'takes fw::Value'
expect c++20 'fusewright::jit([](fusewright::Value x, double a) { return x * a; })(1.0, 2.0);' 'takes fw::Value'
