# shellcheck shell=bash
# Interpreters and virtual environments. They live in $CACHE, where every clone finds them.

# A version that ends in t is a free-threaded build.
SUPPORTED_VERSIONS=(3.9 3.10 3.11 3.12 3.13 3.14 3.14t 3.15)
# The tests check that these are refused.
# shellcheck disable=SC2034
UNSUPPORTED_VERSIONS=(3.8 3.13t)

runs_as() {
  "$1" -c "import sys; sys.exit('%d.%d' % sys.version_info[:2] + 't' * ('t' in sys.abiflags) != '$2')" &>/dev/null
}

is_supported_python() {
  local version
  for version in "${SUPPORTED_VERSIONS[@]}"; do runs_as "$1" "$version" && return; done
}

# Every distinct interpreter of a version that is on this machine, the system's first.
installed_pythons() {
  local python number=${1%t}
  for python in "/usr/bin/python$1" $(type -ap "python$1") \
    "${PYENV_ROOT:-$HOME/.pyenv}/versions/$number".*/bin/python "$CACHE/python/"*"$number"*/bin/python; do
    if runs_as "$python" "$1"; then
      "$python" -c 'import os, sys; print(os.path.realpath(sys.executable))'
    fi
  done | awk '!seen[$0]++'
}

# Like installed_pythons, but fetches one when there is none.
pythons() {
  local found build=python
  [[ $1 == *t ]] && build='python-freethreading'
  command -v python3 >/dev/null || need_packages python3
  found=$(installed_pythons "$1")
  if [[ -z $found ]]; then
    say "Installing Python $1 in $CACHE/python"
    if command -v micromamba >/dev/null; then
      micromamba create -q -y -r "$CACHE/mamba" -p "$CACHE/python/conda-$1" -c conda-forge "$build=${1%t}" >&2
    else
      run_uv python install --no-bin --install-dir "$CACHE/python" "$1"
    fi
    found=$(installed_pythons "$1")
  fi
  [[ -n $found ]] || die "Python $1 could not be installed. Put python$1 on the PATH and try again."
  printf '%s\n' "$found"
}

first_python() { pythons "$1" | sed -n 1p; }

# A line "VERSION PATH" for each version, which is installed if it is missing.
python_matrix() {
  local version python
  for version; do
    python=$(first_python "$version") || return
    echo "$version $python"
  done
}

# uv shares one copy of each wheel between environments, and torch's are gigabytes.
run_uv() {
  local index
  if [[ ! -x $CACHE/uv/bin/uv ]]; then
    need_packages python3 python3-venv ca-certificates
    python3 -m venv --clear "$CACHE/uv" && "$CACHE/uv/bin/pip" install -q 'uv>=0.8' >&2
  fi
  index=${PIP_INDEX_URL:-$("$CACHE/uv/bin/pip" config get global.index-url 2>/dev/null || true)}
  env ${index:+"UV_DEFAULT_INDEX=$index"} UV_CACHE_DIR="$CACHE/wheels" "$CACHE/uv/bin/uv" "$@" >&2
}

# environment NAME VERSION: prints the folder of one that has scripts/requirements/NAME.txt.
environment() {
  local requirements=$ROOT/scripts/requirements/$1.txt folder python
  folder=$CACHE/env/$1-py$2-$(cksum <"$requirements" | cut -d' ' -f1)
  mkdir -p "$CACHE/env"
  (
    flock 9
    [[ -f $folder/complete ]] && runs_as "$folder/bin/python" "$2" && exit
    say "Installing $1 in $folder"
    python=$(first_python "$2") &&
      run_uv venv -q --clear --python "$python" "$folder" &&
      run_uv pip install -q --python "$folder/bin/python" -r "$requirements" &&
      touch "$folder/complete"
  ) 9>"$CACHE/env/lock" || die "the environment '$1' could not be installed; see the messages above"
  printf '%s\n' "$folder"
}

# The tensor libraries are tested on 3.11 and 3.12. This is the one that needs no download.
main_version() { if runs_as /usr/bin/python3 3.12; then echo 3.12; else echo 3.11; fi; }
other_version() { if [[ $(main_version) == 3.12 ]]; then echo 3.11; else echo 3.12; fi; }

# Prints a folder with the headers of CUDA, CUPTI and NVML.
cuda_headers() {
  local requirements=$ROOT/scripts/requirements/cuda-headers.txt folder wheels
  folder=$CACHE/cuda-headers-$(cksum <"$requirements" | cut -d' ' -f1)
  (
    flock 9
    [[ -d $folder ]] && exit
    say "Installing CUDA's headers in $folder"
    wheels=$(mktemp -d "$CACHE/cuda-wheels.XXXXXX")
    trap 'rm -rf "$wheels"' EXIT
    run_uv pip install -q --no-deps --python "$CACHE/uv/bin/python" --target "$wheels" -r "$requirements" &&
      mv "$wheels/nvidia/cu13/include" "$folder"
  ) 9>"$CACHE/cuda-headers.lock" || return
  printf '%s\n' "$folder"
}
