#!/bin/sh
# Starts a program of the viewer's wheel with the files that came with it. The wheel has a copy of
# this under each program's name.
self=$(readlink -f "$0")
case $self in
  */libexec/unpin/*) prefix=${self%/libexec/unpin/*} ;;
  *) prefix=${self%/bin/*} ;;
esac
own=$prefix/libexec/unpin-viewer
# Another Qt's plugins, such as those that OpenCV sets up, would not load.
unset QT_QPA_PLATFORM_PLUGIN_PATH QT_QPA_PLATFORMTHEME
export QT_PLUGIN_PATH="$own/plugins" GVBINDIR="$own/graphviz" FONTCONFIG_FILE="$own/fonts.conf"
export XKB_CONFIG_ROOT="$own/xkb" QT_XCB_GL_INTEGRATION=none PATH="$prefix/libexec/unpin:$PATH"
exec "$own/bin/${self##*/}" "$@"
