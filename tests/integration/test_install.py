"""Each way to install, with real pip, CMake and dpkg. scripts/install-check has the slow ones."""

import gzip
import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import (
    BUILD,
    LEAKING_REPRO,
    MIB,
    PYTHONS,
    ROOT,
    labels,
    run,
    write_repro,
)

SYSTEM_PATH = {"PATH": "/usr/bin:/bin"}
SYSTEM_LIBRARIES = r"(libc|libm|libdl|libpthread|libgcc_s|libstdc\+\+|ld-linux-x86-64)\.so"
SAMPLE = ROOT / "tests/data/version-2.unpin"


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_of_source(folder):
    names = succeed("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).split("\0")
    for name in names:
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, folder / name)
    return folder


def libraries_of(file):
    text = succeed("ldd", file)
    assert "not found" not in text
    return [Path(path).resolve() for path in re.findall(r"=> (/.*) \(0x", text)]


def check_it_works(prefix, libraries, packages, process, folder):
    """The main jobs, with nothing of unpin on the PATH, and every part taken from `prefix`."""
    folder.mkdir()
    options = {"cwd": folder, "env": SYSTEM_PATH}
    unpin = prefix / "bin/unpin"
    assert "#1 LEAK  4.0 MiB" in succeed(unpin, "leaks", "--pid", process.pid, **options)
    assert str(libraries) in succeed(unpin, "lldb", "--init", **options)

    ledger = "import os; print(os.environ['CUDA_INJECTION64_PATH'], file=open('lib', 'w'))"
    maps = "print(open('/proc/self/maps').read(), file=open('maps', 'w'))"
    repro = write_repro(folder, f"\n    {ledger}\n    {maps}" + LEAKING_REPRO)
    job = f"run --cupti --at step --steps 3 --json -o steps.json -- {PYTHONS[-1]} {repro.name}"
    in_lldb = ["lldb", "--batch", "--no-lldbinit", "-o", f"unpin {job}", "-o", "process kill"]
    for arguments in (job.split(), in_lldb):
        succeed(unpin, *arguments, **options)
        finding = json.loads((folder / "steps.json").read_text())["findings"][0]
        assert (labels(finding), finding["bytes_per_step"]) == (["__main__.KEPT[*]"], 2 * MIB)
        assert (folder / "lib").read_text() == f"{libraries}/libunpin_cupti.so\n"
        assert f"{libraries}/libunpin_sampler.so" in (folder / "maps").read_text()
        (folder / "steps.json").unlink()

    source = """
        import pytest
        KEPT = []
        @pytest.mark.no_new_tensors
        def test_it(): KEPT.append(bytearray(1 << 20))
    """
    write_repro(folder, source, "test_it.py")
    environment = {**SYSTEM_PATH, "PYTHONPATH": str(packages)}
    done = run(sys.executable, "-m", "pytest", cwd=folder, env=environment)
    assert (done.returncode, "test_it.KEPT[*]" in done.stdout) == (1, True), done.stdout

    succeed(unpin, "vscode", **options)
    assert (folder / ".vscode/launch.json").is_file()


def check_the_viewer(prefix, folder):
    viewer = prefix / "bin/unpin-viewer"
    succeed(viewer, SAMPLE, "--screenshot", folder / "shot.png")
    assert (folder / "shot.png").read_bytes().startswith(b"\x89PNG")
    # With no display, the viewer itself answers.
    environment = {**SYSTEM_PATH, "DISPLAY": "", "WAYLAND_DISPLAY": ""}
    for arguments in (["view", SAMPLE], ["lldb", "--batch", "-o", f"unpin view '{SAMPLE}'"]):
        assert "no display" in run(prefix / "bin/unpin", *arguments, env=environment).stderr


@pytest.fixture
def pip(tmp_path):
    succeed(sys.executable, "-m", "venv", tmp_path / "builder")
    return tmp_path / "builder/bin/pip"


@pytest.mark.slow
def test_the_wheel(pip, leaking, tmp_path):
    source = copy_of_source(tmp_path / "the source")
    # This may compile for longer than a command is given.
    command = [pip, "wheel", "--no-cache-dir", "-w", tmp_path, source]
    assert subprocess.call(command) == 0
    shutil.rmtree(source)
    (wheel,) = tmp_path.glob("*.whl")

    prefix = tmp_path / "an environment"
    succeed(PYTHONS[-1], "-m", "venv", prefix)
    succeed(prefix / "bin/pip", "install", "--no-index", wheel)
    version = succeed(prefix / "bin/unpin", "--version").split()[1]
    assert wheel.name == f"unpin-{version}-py3-none-linux_x86_64.whl"
    libraries = prefix / "libexec/unpin"
    for file in (prefix / "bin/unpin", *libraries.glob("libunpin_*")):
        outside = [path.name for path in libraries_of(file) if path.parent != libraries]
        assert [name for name in outside if not re.match(SYSTEM_LIBRARIES, name)] == []
    (packages,) = prefix.glob("lib/python3*/site-packages")
    check_it_works(prefix, libraries, packages, leaking, tmp_path / "work")
    assert len(list(packages.glob("unpin-*.dist-info/licenses/*/*"))) == 9
    assert "unpin[viewer]" in run(prefix / "bin/unpin", "view", SAMPLE, env=SYSTEM_PATH).stderr

    target = tmp_path / "target"
    succeed(pip, "install", "--no-index", "--target", target, wheel)
    assert str(target / "libexec") in succeed(target / "bin/unpin", "lldb", "--init")
    ask = ("-c", "import unpin; unpin.leaks()")
    assert "objects" in succeed(PYTHONS[0], *ask, env={**SYSTEM_PATH, "PYTHONPATH": str(target)})


def test_cmake_install_can_be_moved(leaking, tmp_path):
    succeed("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "a prefix")
    assert not [file for file in prefix.rglob("*") if file.is_symlink()]
    packages = prefix / "lib/python3/dist-packages"
    check_it_works(prefix, prefix / "lib", packages, leaking, tmp_path / "work")
    check_the_viewer(prefix, tmp_path)
    for name, arguments in {
        "man/man1/unpin.1": ["manual"],
        "bash-completion/completions/unpin": ["completion", "bash"],
        "zsh/site-functions/_unpin": ["completion", "zsh"],
        "fish/vendor_completions.d/unpin.fish": ["completion", "fish"],
    }.items():
        assert (prefix / "share" / name).read_text() == succeed(prefix / "bin/unpin", *arguments)


@pytest.mark.slow
def test_the_deb(leaking, tmp_path):
    succeed("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path / "pack")
    (deb,) = (tmp_path / "pack").glob("unpin_*_amd64.deb")
    depends = succeed("dpkg-deb", "--field", deb, "Depends").strip()
    for name in ("libc6", "libfmt", "libabsl", "libzstd1", "libqt6svg6", "qt6-qpa-plugins"):
        assert name in depends
    assert "lldb" not in depends
    assert {row.split()[1] for row in succeed("dpkg-deb", "-c", deb).splitlines()} == {"root/root"}
    succeed("dpkg-deb", "--extract", deb, tmp_path / "root")
    prefix = tmp_path / "root/usr"
    packages = prefix / "lib/python3/dist-packages"
    check_it_works(prefix, prefix / "lib", packages, leaking, tmp_path / "work")
    check_the_viewer(prefix, tmp_path)
    assert gzip.decompress((prefix / "share/man/man1/unpin.1.gz").read_bytes()).startswith(b".TH")
    assert (prefix / "share/zsh/vendor-completions/_unpin").is_file()


def test_cmake_names_the_packages_that_are_missing(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("absl", "fmt")]
    done = run("cmake", ROOT, "-B", tmp_path, *hidden, env={"PKG_CONFIG_LIBDIR": str(tmp_path)})
    packages = "libabsl-dev libfmt-dev libzstd-dev libxxhash-dev libutf8proc-dev"
    assert f"sudo apt install {packages}\n" in done.stderr


def test_a_source_is_taken_only_with_its_hash_and_is_then_kept(tmp_path):
    (tmp_path / "library-1").mkdir()
    (tmp_path / "library-1/LICENSE").write_text("Terms")
    archive = Path(shutil.make_archive(tmp_path / "library", "gztar", tmp_path, "library-1"))
    right = hashlib.sha256(archive.read_bytes()).hexdigest()

    def download(build, *hashes):
        places = " ".join(f"{archive.as_uri()} {each}" for each in hashes)
        (tmp_path / "get.cmake").write_text(
            f'cmake_minimum_required(VERSION 3.22)\nset(PROJECT_BINARY_DIR "{tmp_path / build}")\n'
            f'include("{ROOT}/cmake/Download.cmake")\ndownload(library FROM {places})\n'
            "file(READ ${library_SOURCE}/LICENSE text)\nmessage(${text})\n"
        )
        kept = {"UNPIN_SOURCES": str(tmp_path / "kept")}
        return " ".join(run("cmake", "-P", tmp_path / "get.cmake", env=kept).stderr.split())

    assert f"its SHA-256 is not {'0' * 64} Install a wheel" in download("first", "0" * 64)
    assert download("second", "0" * 64, right) == "Terms"
    archive.unlink()
    assert download("third", right) == "Terms"


def test_cmake_names_a_missing_compiler(tmp_path):
    blind = ["-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF", "-DCMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH=0"]
    assert "sudo apt install g++ pkg-config" in run("cmake", ROOT, "-B", tmp_path, *blind).stderr
