# shellcheck shell=bash
# Interpreters on other systems' C libraries. Each is a script in $CACHE/systems that starts Python
# through that system's own loader, so the tests need no container and no privilege.

# starter FOLDER LIBRARIES PYTHON
starter() {
  printf '#!/bin/sh\nexec "%s" --library-path "%s" "%s" "$@"\n' \
    "$2/ld-linux-x86-64.so.2" "$2" "$3" >"$1/python.new"
  chmod +x "$1/python.new" && mv "$1/python.new" "$1/python"
}

# debian_system FOLDER SUITE
debian_system() {
  need_packages mmdebstrap
  # A mirror may lag behind the testing suite, whose index expires in a week. It is still signed.
  mmdebstrap --quiet --mode=chrootless --variant=extract --include=python3 \
    --aptopt='Acquire::Check-Valid-Until "false"' "$2" "$1/root" &&
    starter "$1" "$1/root/usr/lib/x86_64-linux-gnu" "$1/root/usr/bin/python3"
}

# conda_system FOLDER GLIBC: conda-forge's copy of an enterprise Linux's glibc.
conda_system() {
  micromamba create -q -y -r "$CACHE/mamba" -p "$1/root" -c conda-forge "sysroot_linux-64=$2" python=3.12 &&
    starter "$1" "$1/root/x86_64-conda-linux-gnu/sysroot/lib64" "$1/root/bin/python3"
}

# system NAME KIND ARGUMENT: prints "NAME PATH".
system() {
  local folder=$CACHE/systems/$1
  mkdir -p "$CACHE/systems"
  (
    flock 9
    [[ -x $folder/python ]] && exit
    say "Installing $1 in $folder"
    rm -rf "$folder" && mkdir "$folder" && "$2_system" "$folder" "$3" >&2
  ) 9>"$CACHE/systems/lock" || die "the system '$1' could not be installed; see the messages above"
  echo "$1 $folder/python"
}

other_systems() {
  system debian-13 debian trixie
  system debian-14 debian forky
  if command -v micromamba >/dev/null; then
    system glibc-2.28 conda 2.28
  else
    say "Without micromamba, glibc 2.28 is not tested"
  fi
}

# Prints gVisor's runsc. Debian 13's is the newer, and runs on Debian 12.
gvisor() {
  local folder=$CACHE/systems/gvisor
  if [[ ! -x $folder/usr/bin/runsc ]]; then
    need_packages mmdebstrap
    rm -rf "$folder"
    mmdebstrap --quiet --mode=chrootless --variant=extract --include=runsc trixie "$folder" >&2
  fi
  printf '%s\n' "$folder/usr/bin/runsc"
}
