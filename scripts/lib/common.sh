# shellcheck shell=bash
# What every script shares: the checkout, the cache folder, and installing system packages.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=${UNPIN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/unpin}
mkdir -p "$CACHE"
cd "$ROOT" || exit 2

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 2
}

is_installed() { [[ $(dpkg-query -W -f='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    die "this needs root, and there is no sudo. Have this run, then try again: $*"
  fi
}

refresh_package_lists() {
  [[ -n ${PACKAGE_LISTS_ARE_FRESH:-} ]] && return
  as_root apt-get update -qq >&2 || say "Some package lists could not be refreshed"
  PACKAGE_LISTS_ARE_FRESH=1
}

# Root is asked for only when something is missing.
need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "Not Debian or Ubuntu: assuming that the equivalents of these are installed: $*"
    return
  fi
  local package missing=()
  for package; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0
  say "Installing ${missing[*]}"
  if ((EUID != 0)) && ! command -v sudo >/dev/null; then as_root apt-get install "${missing[@]}"; fi
  refresh_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

find_lldb() {
  command -v lldb || compgen -c lldb- | grep -E '^lldb-[0-9]+$' | sort -V | tail -n 1 | xargs -r which | grep .
}

# Debian's LLDB versions remove each other, so the one that is there is kept.
need_lldb() {
  local lldb version
  if lldb=$(find_lldb); then
    compgen -G '/usr/lib/llvm-*/include/lldb/API/SBDebugger.h' >/dev/null && return
    version=$("$lldb" --version 2>/dev/null | sed -n 's/^lldb version \([0-9]*\).*/\1/p')
    need_packages "liblldb-$version-dev" ||
      say "No headers for this LLDB were found; set LLDB_INCLUDE_DIR to build the plugin"
    return
  fi
  command -v apt-cache >/dev/null || return 0
  refresh_package_lists
  if apt-cache show lldb-19 &>/dev/null; then
    need_packages lldb-19 liblldb-19-dev
  else
    need_packages lldb liblldb-dev
  fi
}

# What the command and the LLDB plugin are built with.
# shellcheck disable=SC2034
CORE_PACKAGES=(g++ cmake ninja-build ccache pkg-config libabsl-dev libcli11-dev libexpected-dev
  libfmt-dev libtomlplusplus-dev libutf8proc-dev libxxhash-dev libzstd-dev nlohmann-json3-dev
  graphviz fonts-dejavu-core)

# Configures build/. Arguments go to CMake.
configure() {
  cmake --preset default ${LLDB_INCLUDE_DIR:+"-DLLDB_INCLUDE_DIR=$LLDB_INCLUDE_DIR"} "$@"
}

# Prints an LLDB of another version than the given one. Debian's cannot be installed side by side.
other_lldb() {
  local version=21
  "$1" --version | grep -q "version $version\." && version=18
  local folder=$CACHE/lldb/$version
  if [[ ! -x $folder/bin/lldb ]] && command -v micromamba >/dev/null; then
    say "Installing LLDB $version in $folder"
    micromamba create -q -y -r "$CACHE/mamba" -p "$folder" -c conda-forge "lldb=$version" >&2
  fi
  if [[ -x $folder/bin/lldb ]]; then
    printf '%s\n' "$folder/bin/lldb"
  else
    die "a second LLDB is needed: install micromamba, or set UNPIN_OTHER_LLDBS"
  fi
}

# Builds the given targets with ASan and UBSan, in build-sanitize.
build_with_sanitizers() {
  need_packages clang-19 libclang-rt-19-dev
  say "Building with sanitizers"
  cmake --preset sanitize >/dev/null
  cmake --build --preset sanitize --parallel "$(nproc)" --target "$@" >&2
}
