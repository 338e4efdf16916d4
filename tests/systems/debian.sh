# Sourced. Runs mmdebstrap for this system's release, from its own lists of packages.
bootstrap() {
  local lists=() list
  for list in /etc/apt/sources.list /etc/apt/sources.list.d/{debian,ubuntu}.sources; do
    [ ! -s "$list" ] || lists+=("$list")
  done
  local target=$1
  shift
  mmdebstrap --quiet "$@" "$(. /etc/os-release && echo "$VERSION_CODENAME")" "$target" "${lists[@]}"
}
