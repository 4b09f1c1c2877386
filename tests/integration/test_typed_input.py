"""Paths, names and files as people have them."""

import json
import os
import textwrap

import pytest
from dumps import gcore
from support import (
    MIB,
    PRELUDE,
    PYTHONS,
    SERVE,
    Program,
    assert_error,
    labels,
    lldb,
    report,
    started_with,
    unpin,
    without_edits,
)

SOURCE = textwrap.dedent("""
    class Größe:
        def __init__(self):
            self.données = big(2)
            self.même = self  # here
    Größe()
    """)
SAVED_AS = {
    "utf-8": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "latin-1": lambda text: text.replace("#", "# coding: latin-1", 1).encode("latin-1"),
}
C_LOCALE = {"LC_ALL": "C", "LANG": "C"}


def start(folder, saved_as="utf-8", *settings):
    folder.mkdir()
    path = folder / "entraînement 2.py"
    path.write_bytes(SAVED_AS[saved_as]("#\n" + PRELUDE + SOURCE + SERVE))
    return path, Program(started_with(folder, "env", *settings, PYTHONS[0]), path)


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_names_and_lines_are_right_however_the_source_was_saved(saved_as, tmp_path):
    path, program = start(tmp_path / "mes modèles", saved_as)
    with program:
        (finding,) = program.report()["findings"]
        assert program.report("why", "Größe")["objects"] == 1
        assert program.report("what-if", "Größe.même")["frees_bytes"] == 2 * MIB
    line = next(n for n, text in enumerate(path.read_bytes().splitlines(), 1) if b"# here" in text)
    assert labels(finding) == ["Größe.même"]
    assert finding["fixes"][0]["sites"] == [{"file": str(path), "line": line}]


def test_the_c_locale_and_one_that_is_not_installed(tmp_path):
    path, program = start(tmp_path / "modèles", "utf-8", "LC_ALL=C")
    with program:
        program.report("snapshot", "-o", tmp_path / "é.unpin")
    usual = unpin("leaks", tmp_path / "é.unpin", "--min-bytes", "1.5M").stdout
    assert ".même" in usual
    assert "entraînement 2.py" in usual
    for locale in ("C", "POSIX", "de_DE.ISO-8859-1", "xx_XX.UTF-8"):
        settings = {"LC_ALL": locale}
        done = unpin("leaks", tmp_path / "é.unpin", "--min-bytes", "1.5M", env=settings)
        assert (done.stdout, done.stderr) == (usual, "")
    assert "même" in unpin("export", tmp_path / "é.unpin", "--format", "svg", env=C_LOCALE).stdout


def test_a_tilde_and_a_space_in_every_path(leaking, tmp_path):
    home = tmp_path / "Zoë Müller"
    home.mkdir()
    core = gcore(leaking, home).rename(home / "mon cœur")
    (home / "mon python").symlink_to(os.readlink(f"/proc/{leaking.pid}/exe"))
    (home / "été").symlink_to("/")
    lldb(
        "unpin snapshot --core '~/mon cœur' --exe '~/mon python' --sysroot=~/été -o '~/é 1.unpin'",
        r"unpin leaks ~/é\ 1.unpin --json --min-bytes '3 MiB' --output=~/à.json",
        folder=tmp_path,
        env={"HOME": str(home), **C_LOCALE},
    )
    core.unlink()
    saved = json.loads((home / "à.json").read_text())["findings"]
    assert without_edits(saved) == without_edits(leaking.report()["findings"])


def test_a_file_name_that_is_not_utf8(leaking, tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.unpin")
    assert leaking.report("snapshot", "-o", path)["output"].endswith(r"caf\xe9.unpin")
    assert report("leaks", path)["findings"] == leaking.report()["findings"]


def test_addresses_as_python_and_debuggers_print_them(leaking):
    address = leaking.ask("id(OPEN[0])")
    holders = leaking.report("why", address)["holders"]
    assert len(holders) == 3
    for spelling in (f"0x{address:016x}", f"0X{address:X}", f" {address}\n", f"{address:_}"):
        assert leaking.report("why", spelling)["holders"] == holders, spelling


def test_a_size_that_could_mean_two_things_is_refused(leaking):
    for size in ("1,5M", "1,500", "64 M B"):
        assert_error(unpin("leaks", "--pid", leaking.pid, "--min-bytes", size), "a size such as")
    assert_error(unpin("leaks", "--pid", leaking.pid, "--min-bytes", "64", "MiB"), "MiB")
