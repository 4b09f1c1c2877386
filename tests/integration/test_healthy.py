"""Programs that leak nothing must pass `--check`, however their C code hides its references."""

import ast

import pytest
from support import PACKAGES, PYTHONS, ROOT, Program, unpin

STANDARD_LIBRARY = ROOT / "tests/healthy/standard_library.py"
COMMON_PACKAGES = ROOT / "tests/healthy/packages.py"


def programs_in(path):
    names = [n.name for n in ast.parse(path.read_text()).body if isinstance(n, ast.FunctionDef)]
    return [name for name in names if not name.startswith("_")]


def assert_passes_the_check(*command):
    with Program(*command) as program:
        done = unpin("leaks", "--check", "--pid", program.pid)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", programs_in(STANDARD_LIBRARY))
def test_a_program_over_the_standard_library_has_no_leak(name):
    assert_passes_the_check(PYTHONS[0], STANDARD_LIBRARY, name)


@pytest.mark.parametrize("name", programs_in(COMMON_PACKAGES))
def test_a_program_over_a_common_package_has_no_leak(name):
    assert_passes_the_check(PACKAGES, COMMON_PACKAGES, name)
