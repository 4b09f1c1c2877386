"""Runs small programs under --peak."""

import json

from schemas import assert_described
from support import MIB, PYTHONS, unpin, write_repro

HEAD = "def big(mib): return bytearray(mib << 20)\n"

# Each round holds 64 MiB at its peak, of which `raw` is 24.
UNREAD = """
    def work():
        raw = big(24)
        size = len(raw)
        first = big(20)
        second = big(20)  # peak
        return size + len(first) + len(second)

    for _ in range(3):
        work()
"""


def write_job(folder, source):
    path = write_repro(folder, source)
    path.write_text(HEAD + path.read_text())
    return path


def peak_of(folder, source, *options, python=PYTHONS[0], verb="run", env=None, status=0):
    """With no source, of the program that is there."""
    if source:
        write_job(folder, source)
    output = folder / "report.json"
    options = *(options if "--on-oom" in options else ("--peak", *options)), "--json", "-o", output
    done = unpin(verb, *options, "--", python, "repro.py", cwd=folder, env=env)
    assert done.returncode == status, done.stderr
    return assert_described(verb, json.loads(output.read_text()))["peak"]


def mebibytes(count):
    return round(count / MIB)


def shares(entries):
    return {each["label"]: mebibytes(each["bytes"]) for each in entries if each["bytes"] >= MIB}


def savings(peak, key="fixes"):
    return {
        " and ".join(edge["label"] for edge in fix["edges"]): mebibytes(fix["lowers_peak_bytes"])
        for fix in peak[key]
    }


def line_with(folder, text):
    lines = (folder / "repro.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)
