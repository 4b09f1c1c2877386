#!/bin/sh
# Runs unpin for the tasks, in which no virtual environment is active.
#   unpin.sh PYTHON ARGUMENTS...    the unpin beside that interpreter, or else on the PATH
#   unpin.sh PYTHON                 writes unpin.lldb, which loads its plugin
set -eu
unpin=$(dirname "$1")/unpin
if ! [ -f "$unpin" ] && ! unpin=$(command -v unpin); then
  echo "unpin is neither beside $1 nor on the PATH." >&2
  echo "Install it there with pip, or choose its environment with 'Python: Select Interpreter'." >&2
  exit 2
fi
shift
[ $# -eq 0 ] || exec "$unpin" "$@"
exec "$unpin" lldb --init >"$(dirname "$0")/unpin.lldb"
