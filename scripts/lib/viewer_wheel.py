"""Packs the viewer, Graphviz's dot and all that they load into a wheel that needs only glibc."""

from __future__ import annotations

import argparse
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RESOURCES = ROOT / "resources/viewer-wheel"
VERSION = runpy.run_path(str(ROOT / "plugin/python/unpin/_version.py"))["__version__"]

GLIBC = re.compile(r"(lib(c|m|dl|rt|pthread|resolv|util)|ld-linux-.*)\.so\.\d")
QT_PLUGINS = [
    "platforms/libqxcb.so",
    "platforms/libqoffscreen.so",
    "imageformats/libqsvg.so",
    "iconengines/libqsvgicon.so",
]
GRAPHVIZ_PLUGINS = ["core", "dot_layout", "pango"]
FONTS = ["DejaVuSans.ttf", "SourceCodePro-Regular.ttf", "SourceCodePro-Bold.ttf"]


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    licence: str
    folder: Path  # as unpacked, before the installer wrote its own paths into the files


class Bundle:
    """A folder that is filled from a conda environment, and remembers from which packages."""

    def __init__(self, parts: Path, folder: Path) -> None:
        self.parts, self.folder = parts.resolve(), folder
        self.used: set[Package] = set()
        self.owners: dict[Path, Package] = {}
        for record in parts.glob("conda-meta/*.json"):
            fields = json.loads(record.read_text())
            source = Path(fields["extracted_package_dir"])
            package = Package(fields["name"], fields["version"], fields["license"], source)
            self.owners |= dict.fromkeys(map(Path, fields["files"]), package)

    def original(self, name: str | Path) -> Path:
        path = (self.parts / name).resolve().relative_to(self.parts)
        self.used.add(self.owners[path])
        return self.owners[path].folder / path

    def add(self, source: Path, name: str | Path) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, path)
        return path

    def patchelf(self, *arguments: str | Path) -> str:
        return subprocess.check_output([self.parts / "bin/patchelf", *arguments], text=True)

    def add_binary(self, source: Path, name: str) -> None:
        """With the libraries that it needs. They are renamed, so that no other copy is taken."""
        path = self.add(source, name)
        path.chmod(0o755)
        changes: list[str] = []
        if name.startswith("lib/"):
            changes += ["--set-soname", path.name]
        for needed in self.patchelf("--print-needed", path).split():
            if GLIBC.fullmatch(needed):
                continue
            private = needed.replace(".so", "-unpin.so", 1)
            changes += ["--replace-needed", needed, private]
            if not (self.folder / "lib" / private).exists():
                self.add_binary(self.original(f"lib/{needed}"), f"lib/{private}")
        libraries = os.path.relpath(self.folder / "lib", path.parent)
        self.patchelf(*changes, path)
        self.patchelf("--force-rpath", "--set-rpath", f"$ORIGIN/{libraries}", path)


def add_graphviz(bundle: Bundle) -> None:
    bundle.add_binary(bundle.original("bin/dot"), "bin/dot")
    for plugin in GRAPHVIZ_PLUGINS:
        name = f"graphviz/libgvplugin_{plugin}.so.6"
        bundle.add_binary(bundle.original(f"lib/{name}"), name)
    # This lists the plugins in a file beside them.
    environment = {"GVBINDIR": str(bundle.folder / "graphviz")}
    subprocess.run([bundle.folder / "bin/dot", "-c"], env=environment, check=True)


def add_qt(bundle: Bundle) -> None:
    for plugin in QT_PLUGINS:
        bundle.add_binary(bundle.original(f"lib/qt6/plugins/{plugin}"), f"plugins/{plugin}")
    for font in FONTS:
        bundle.add(bundle.original(f"fonts/{font}"), f"fonts/{font}")
    bundle.add(RESOURCES / "fonts.conf", "fonts.conf")
    # The keymap comes from the X server, but xkbcommon does not start without a folder.
    (bundle.folder / "xkb").mkdir()
    (bundle.folder / "xkb/empty").touch()


def add_licences(bundle: Bundle, folder: Path) -> None:
    rows = []
    for package in sorted(bundle.used, key=lambda each: each.name):
        # Where a recipe makes several packages, the one with its name may have the text.
        sources = [package.folder, *(each.folder for each in relatives(bundle, package))]
        texts = [each / path for each in sources for path in ("info/licenses", "share/licenses")]
        found = next(filter(Path.is_dir, texts), None)
        if found is None:
            sys.exit(f"error: {package.name} comes with no licence text")
        shutil.copytree(found, folder / package.name)
        rows.append(f"{package.name} {package.version}: {package.licence}\n")
    (folder / "README").write_text((RESOURCES / "licences.txt").read_text() + "".join(rows))


def relatives(bundle: Bundle, package: Package) -> list[Package]:
    return [
        other
        for other in set(bundle.owners.values())
        if (other.version, other.licence) == (package.version, package.licence)
    ]


def write_metadata(folder: Path, platform: str) -> None:
    (folder / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: unpin-viewer\nVersion: {VERSION}\n"
        "Summary: The viewer of unpin, with Qt and Graphviz\n"
        f"Requires-Dist: unpin=={VERSION}\n"
    )
    (folder / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: unpin\nRoot-Is-Purelib: false\nTag: py3-none-{platform}\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", type=Path, required=True, help="a conda environment")
    parser.add_argument("--viewer", type=Path, required=True, help="built on that one's Qt")
    parser.add_argument("--platform", required=True)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, f"unpin_viewer-{VERSION}.data")
        metadata = Path(scratch, f"unpin_viewer-{VERSION}.dist-info")
        bundle = Bundle(options.parts, data / "data/libexec/unpin-viewer")
        bundle.add_binary(options.viewer, "bin/unpin-viewer")
        subprocess.run(["strip", bundle.folder / "bin/unpin-viewer"], check=True)
        add_qt(bundle)
        add_graphviz(bundle)
        # A `dot` in bin/ would hide the user's own, which has more layouts.
        for name in ("scripts/unpin-viewer", "data/libexec/unpin/dot"):
            bundle.add(RESOURCES / "launcher.sh", data / name).chmod(0o755)
        add_licences(bundle, metadata / "licenses")
        write_metadata(metadata, options.platform)
        pack = [sys.executable, "-m", "wheel", "pack", "--dest-dir", str(options.output), scratch]
        subprocess.run(pack, check=True)


if __name__ == "__main__":
    main()
