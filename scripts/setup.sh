#!/usr/bin/env bash
# Installs the Debian packages that the named jobs lack, and their Python packages in build/venv.
# On other systems it names the former. It also installs an LLVM that is named, such as llvm-22-dev,
# and --llvm prints the one that it would choose.
set -euo pipefail
cd "$(dirname "$0")/.."

# An LLVM that is there already will do. Otherwise 19 comes first, since it is tested most, and then
# the newest. CMake chooses in the same order.
llvm_package() {
  local installed offered
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' 'llvm-*-dev' 2>/dev/null | sed -n 's/^installed //p')
  offered=$(apt-cache pkgnames llvm- 2>/dev/null)
  for names in "$installed" "$offered"; do
    names=$(grep -Ex 'llvm-(1[5-9]|[2-9][0-9])-dev' <<<"$names" | sort -Vr) || continue
    grep -x llvm-19-dev <<<"$names" || head -n 1 <<<"$names"
    return
  done
  echo llvm-19-dev
}

declare -A packages_for=(
  [build]="g++ cmake ninja-build ccache LLVM libsleef-dev libdnnl-dev libeigen3-dev libfmt-dev libxxhash-dev libcli11-dev nlohmann-json3-dev libonnx-dev libprotobuf-dev protobuf-compiler libzip-dev"
  [test]="libgtest-dev libgmock-dev librapidcheck-dev libbenchmark-dev zlib1g-dev dataset-fashion-mnist pkg-config dpkg-dev file valgrind gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user"
  [lint]="git clang-format-19 clang-tidy-19 libomp-19-dev python3-venv"
  [package]="dpkg-dev file"
  [bundle]="libzstd-dev zlib1g-dev python3-venv"
  [systems]="mmdebstrap g++-aarch64-linux-gnu qemu-user"
  [sanitize]="clang-19 libclang-rt-19-dev libomp-19-dev llvm-19"
  [python]="git python3-dev python3-venv"
  [pytorch]="python3-venv"
  [models]="python3-venv"
  [oldest-pytorch]="python3-venv"
  [budget]="python3-venv"
  [peers]="g++ python3-dev python3-venv"
)

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. Please make sure that you have the equivalents of: ${*/#LLVM/llvm-19-dev (or any from 15 on)}" >&2
    return
  fi
  local missing=() package
  for package in "${@/#LLVM/$(llvm_package || true)}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  if [ "$(id -u)" != 0 ] && ! command -v sudo >/dev/null; then
    echo "Please run this as root, and then try again: apt-get update && apt-get install ${missing[*]}" >&2
    exit 1
  fi
  as_root apt-get update -qq
  # Only now is it certain which versions the system packages.
  [[ " $* " != *" LLVM "* ]] || missing=("${missing[@]/#llvm-*dev/$(llvm_package || true)}")
  echo "Installing ${missing[*]}"
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

install_python_packages() {
  local list=scripts/$1 venv=build/venv
  # Two versions of one package cannot share an environment.
  [[ $1 != *oldest* ]] || venv=build/venv-oldest
  cmp -s "$list" "$venv/$1" && return
  python3 -m venv $venv
  echo "Installing the Python packages in $list"
  $venv/bin/pip install --quiet --disable-pip-version-check --no-compile -r "$list"
  cp "$list" $venv/
}

[ $# -gt 0 ] || set -- build
case $1 in
  --llvm) echo "$(llvm_package)" && exit ;;
  llvm-*-dev) install_packages "$1"; exit ;;
esac
wanted=()
for job in "$@"; do
  read -ra listed <<<"${packages_for[$job]:?is not a job; use one of ${!packages_for[*]}}"
  wanted+=("${listed[@]}")
done
install_packages "${wanted[@]}"
for job in "$@"; do
  if [ -f "scripts/requirements-$job.txt" ]; then install_python_packages "requirements-$job.txt"; fi
done
