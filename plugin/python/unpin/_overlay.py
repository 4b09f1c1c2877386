"""Runs edited source in place of the files on disk, which stay as they are.

In the agent's folder, `overlay/N` is a text and `overlay/N.path` the file that it stands for.
`overlay/N.loaded` is made once that text has been compiled.
"""

from __future__ import annotations

import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import IO, Any

_copies: dict[str, str] = {}  # by the real path of the file
_names: set[str] = set()


def copy_of(path: str) -> str:
    """The file to read for this one."""
    if os.path.basename(path) not in _names:
        return path
    return _copies.get(os.path.realpath(path), path)


def _load(path: str) -> bytes:
    import linecache
    from importlib.util import decode_source

    with open(copy_of(path), "rb") as file:
        data = file.read()
    try:  # noqa: SIM105
        os.close(os.open(copy_of(path) + ".loaded", os.O_CREAT | os.O_WRONLY, 0o600))
    except OSError:
        pass  # unpin has gone, and its folder with it
    # Tracebacks read from here, as do compilers such as AutoGraph. No time means no check.
    lines = io.StringIO(decode_source(data)).readlines()
    linecache.cache[path] = len(data), None, lines, path
    return data


def _lay_over_imports() -> None:
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader
    get_code, open_code = loader.get_code, io.open_code

    def get_edited_code(self: Any, name: str) -> CodeType:
        # The usual way would read and write the file's cached bytecode.
        path = self.get_filename(name)
        is_edited = copy_of(path) != path
        code: CodeType = (
            self.source_to_code(_load(path), path) if is_edited else get_code(self, name)
        )
        return code

    def open_edited_code(path: str) -> IO[bytes]:
        return open_code(path) if copy_of(path) == path else io.BytesIO(_load(path))

    loader.get_code = get_edited_code
    io.open_code = open_edited_code  # for runpy.run_path


def _lay_over_script() -> None:
    """The interpreter reads a script itself, so this runs the edited one just before, and exits."""

    def run_instead(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "cpython.run_file":
            return
        run_instead.__cantrace__ = False  # type: ignore[attr-defined]
        path, main = arguments[0], vars(sys.modules["__main__"])
        loader = sys.modules["_frozen_importlib_external"].SourceFileLoader("__main__", path)
        main.update(__file__=path, __cached__=None, __loader__=loader)
        exec(compile(_load(path), path, "exec", dont_inherit=True), main)
        raise SystemExit

    run_instead.__cantrace__ = True  # type: ignore[attr-defined]
    sys.addaudithook(run_instead)


def install(folder: str) -> None:
    for name in os.listdir(folder):
        if name.endswith(".path"):
            with open(os.path.join(folder, name), "rb") as file:
                path = os.fsdecode(file.read())
            _copies[os.path.realpath(path)] = os.path.join(folder, name[: -len(".path")])
            _names.update(map(os.path.basename, (path, os.path.realpath(path))))
    _lay_over_imports()
    script = sys.argv[0] if getattr(sys, "argv", None) else ""
    if copy_of(script) != script:
        _lay_over_script()
