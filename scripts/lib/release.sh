# shellcheck shell=bash
# Builds the wheels that can be published, with conda-forge's compilers for glibc 2.28.

PLATFORM=manylinux_2_28

# conda_folder NAME PACKAGE...: prints a folder that has these, as built for glibc 2.28.
conda_folder() {
  local folder
  folder=$CACHE/$1-$(echo "${@:2}" | cksum | cut -d' ' -f1)
  if [[ ! -f $folder/complete ]]; then
    command -v micromamba >/dev/null || die "this needs micromamba, to install ${*:2}"
    say "Installing ${*:2} in $folder"
    CONDA_OVERRIDE_GLIBC=2.28 micromamba create -q -y -r "$CACHE/mamba" -p "$folder" -c conda-forge "${@:2}" >&2
    touch "$folder/complete"
  fi
  printf '%s\n' "$folder"
}

compilers() { conda_folder compilers gxx_impl_linux-{64,aarch64}=14.3 sysroot_linux-{64,aarch64}=2.28; }
viewer_parts() { conda_folder viewer-parts qt6-main=6.7.3 graphviz=12.2.1 patchelf; }

# portable_wheel PROCESSOR FOLDER: for x86_64 it also builds the viewer, in build-PROCESSOR.
portable_wheel() {
  local tools prefix plain=build-$1/wheel defines=(UNPIN_STATIC_RUNTIME=ON)
  tools=$(environment release 3.12)/bin
  prefix=$(compilers)/bin/$1-conda-linux-gnu
  if [[ $1 == x86_64 ]]; then
    defines+=(UNPIN_VIEWER=ON "Qt6_ROOT=$(viewer_parts)" "CMAKE_PREFIX_PATH=$(viewer_parts)")
  else
    # The command writes its own manual page.
    need_packages qemu-user
    defines+=(CMAKE_SYSTEM_NAME=Linux "CMAKE_SYSTEM_PROCESSOR=$1" CMAKE_CROSSCOMPILING_EMULATOR="qemu-$1")
  fi
  say "Building the wheel for $1"
  rm -rf "$plain"
  CC=$prefix-gcc CXX=$prefix-g++ _PYTHON_HOST_PLATFORM=linux-$1 UNPIN_SOURCES=$CACHE/sources \
    QEMU_LD_PREFIX=$("$prefix-gcc" -print-sysroot) \
    run_uv build --quiet --wheel --out-dir "$plain" -C "build-dir=build-$1" "${defines[@]/#/-Ccmake.define.}"
  PATH=$(viewer_parts)/bin:$PATH "$tools/auditwheel" repair --wheel-dir "$plain/audited" "$plain"/*.whl >&2
  # auditwheel gives the oldest platform that fits, and can be asked for none of another processor.
  compgen -G "$plain/audited/*manylinux_2_2[0-8]_*" >/dev/null || die "the wheel needs a glibc after 2.28"
  "$tools/wheel" tags --remove --platform-tag "${PLATFORM}_$1" "$plain"/audited/*.whl >&2
  mkdir -p "$2" && mv "$plain"/audited/*.whl "$2"
}

# viewer_wheel FOLDER: after portable_wheel x86_64.
viewer_wheel() {
  say "Building the viewer's wheel"
  "$(environment release 3.12)/bin/python" scripts/lib/viewer_wheel.py --parts "$(viewer_parts)" \
    --viewer build-x86_64/bin/unpin-viewer --platform "${PLATFORM}_x86_64" "$1" >&2
}
