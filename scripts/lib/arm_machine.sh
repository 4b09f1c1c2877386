# shellcheck shell=bash
# An AArch64 machine under QEMU, with Debian 13, pointer authentication and 48-bit addresses. It has
# no network. Its root is a folder of ours, and the checkout is at the same path as here.

ARM=$CACHE/arm-$(cksum <scripts/requirements/arm.txt | cut -d' ' -f1)

arm_root() {
  [[ -f $ARM/complete ]] && return
  say "Installing Debian 13 for AArch64 in $ARM"
  need_packages mmdebstrap debian-archive-keyring
  rm -rf "$ARM" && mkdir -p "$ARM"
  mmdebstrap --quiet --mode=chrootless --variant=extract --architectures=arm64 \
    --include=python3,busybox-static,dash,coreutils,libstdc++6,lldb-19,linux-image-arm64 trixie "$ARM/root"
  local python packages=$ARM/root/usr/lib/python3/dist-packages
  python=$(first_python 3.13)
  run_uv pip install -q --python "$python" --python-platform aarch64-manylinux_2_28 \
    --target "$packages" -r scripts/requirements/arm.txt
  # Compiling would take the emulated processor many minutes. Some files are meant not to compile.
  "$python" -m compileall -qq -j 0 --invalidation-mode unchecked-hash -x '/(tests|include)/' \
    "$packages" "$ARM/root/usr/lib/python3.13" || true
  mkdir -p "$ARM/root"/{proc,sys,dev,tmp}
  for folder in bin lib; do [[ -e $ARM/root/$folder ]] || ln -s "usr/$folder" "$ARM/root/$folder"; done
  touch "$ARM/complete"
}

# Debian has no kernel with 64 KiB pages, which NVIDIA's Grace machines use, so this builds one.
kernel_64k() {
  [[ -f $ARM/kernel-64K ]] && return
  say "Building a kernel with 64 KiB pages"
  need_packages linux-source bc bison flex make
  local source=$ARM/linux option
  local make=(make -s -C "$source" -j "$(nproc)" ARCH=arm64 "CROSS_COMPILE=$(compilers)/bin/aarch64-conda-linux-gnu-")
  rm -rf "$source" && mkdir "$source"
  tar -xf "$(compgen -G '/usr/src/linux-source-*.tar.xz' | tail -n 1)" -C "$source" --strip-components=1
  for option in ARM64_64K_PAGES ARM64_VA_BITS_48 ARM64_PTR_AUTH BINFMT_ELF BINFMT_SCRIPT BLK_DEV_INITRD \
    CROSS_MEMORY_ATTACH DEVTMPFS INET NET NET_9P NET_9P_VIRTIO NETWORK_FILESYSTEMS 9P_FS PROC_CHILDREN \
    SERIAL_AMBA_PL011 SERIAL_AMBA_PL011_CONSOLE TMPFS UNIX VIRTIO_MENU VIRTIO_MMIO; do
    echo "CONFIG_$option=y"
  done >"$source/wanted"
  "${make[@]}" KCONFIG_ALLCONFIG=wanted allnoconfig
  ! grep -vxFf "$source/.config" "$source/wanted" || die "the kernel does not take the options above"
  "${make[@]}" Image
  mv "$source/arch/arm64/boot/Image" "$ARM/kernel-64K" && rm -rf "$source"
}

# first_files PAGES FOLDER: the initramfs, which mounts the two folders and runs /job in the root.
first_files() {
  local module file
  mkdir -p "$2"/files/{bin,new}
  cp "$ARM/root/usr/bin/busybox" "$2/files/bin"
  {
    echo '#!/bin/busybox sh'
    echo '/bin/busybox --install -s /bin'
    for module in virtio_mmio netfs 9pnet 9pnet_virtio 9p; do
      file=$(find "$ARM/root/usr/lib/modules" -name "$module.ko.xz")
      [[ $1 == 4K && -n $file ]] || continue
      xz -dc "$file" >"$2/files/$module.ko"
      echo "insmod /$module.ko"
    done
    cat <<INIT
options=trans=virtio,version=9p2000.L,msize=512000,cache=loose
mount -t 9p -o \$options root /new
for kind in proc:proc sysfs:sys devtmpfs:dev tmpfs:tmp; do mount -t \${kind%:*} none /new/\${kind#*:}; done
mkdir -p /new/dev/shm /new/dev/pts ${ROOT@Q} /new${ROOT@Q}
mount -t devpts none /new/dev/pts
mount -t 9p -o \$options checkout /new${ROOT@Q}
date -s @$EPOCHSECONDS >/dev/null
cp /job /new/tmp/job
chroot /new /bin/sh /tmp/job
echo "The job ended with status \$?."
sync
poweroff -f
INIT
  } >"$2/files/init"
  chmod +x "$2/files/init"
  cp "$2/job" "$2/files"
  (cd "$2/files" && find . | cpio --quiet -o -H newc) >"$2/initramfs"
}

# on_arm PAGES COMMAND...: runs it in the checkout, with the variables whose names start UNPIN_.
on_arm() (
  need_packages qemu-system-arm cpio xz-utils
  arm_root
  kernel=$(compgen -G "$ARM/root/boot/vmlinuz-*")
  if [[ $1 == 64K ]]; then
    kernel_64k
    kernel=$ARM/kernel-64K
  fi
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  command=("${@:2}")
  {
    for name in "${!UNPIN_@}"; do echo "export $name=${!name@Q}"; done
    echo "export PATH=/usr/bin HOME=/tmp USER=root OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1"
    echo "cd ${ROOT@Q} && ${command[*]@Q}"
  } >"$work/job"
  first_files "$1" "$work"
  # The processor's own cipher for pointer authentication is far slower to emulate, and so is SVE.
  qemu-system-aarch64 -machine virt -cpu max,pauth-impdef=on,sve=off,sme=off -smp "$(nproc)" -m 8G \
    -nographic -nic none -no-reboot -kernel "$kernel" -initrd "$work/initramfs" -append 'quiet panic=-1 coredump_filter=0x33' \
    -fsdev "local,id=root,path=${ARM//,/,,}/root,security_model=none" -device virtio-9p-device,fsdev=root,mount_tag=root \
    -fsdev "local,id=checkout,path=${ROOT//,/,,},security_model=none" -device virtio-9p-device,fsdev=checkout,mount_tag=checkout \
    </dev/null | tee "$work/output"
  grep -q '^The job ended with status 0\.' "$work/output"
)
