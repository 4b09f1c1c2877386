"""The build's check that no include crosses a layer the wrong way."""

import pytest
from support import BUILD, ROOT, run


def check(folder, file, include):
    """Holds one made-up file against the project's real table of layers."""
    (folder / file).parent.mkdir(parents=True)
    (folder / file).write_text(f"#include <vector>\n#include {include}\n")
    table = folder / "table.cmake"
    table.write_text((BUILD / "gui/layers.cmake").read_text() + f"set(files {file})\n")
    return run("cmake", f"-DTABLE={table}", "-P", ROOT / "cmake/CheckLayers.cmake", cwd=folder)


@pytest.mark.parametrize(
    ("file", "include"),
    [
        ("analysis/growth/a.cpp", '"capture/target/memory.h"'),
        ("capture/python/a.cpp", '"analysis/retention/region.h"'),
        ("analysis/retention/a.h", "<analysis/diagnosis/finding.h>"),
        ("analysis/diagnosis/inspectors/a.cpp", '"analysis/diagnose.h"'),
        ("analysis/a.cpp", '"analysis/growth/series.h"'),
        ("analysis/fixes/a.cpp", '"report/wording.h"'),
        ("commands/doctor/a.cpp", '"../../../plugin/cupti/book.h"'),
        ("views/a.cpp", '"capture/capture.h"'),
    ],
)
def test_an_include_against_the_layers_fails(file, include, tmp_path):
    done = check(tmp_path, file, include)
    assert done.returncode != 0
    assert f"{file} includes {include[1:-1]}" in " ".join(done.stderr.split())


@pytest.mark.parametrize(
    ("file", "include"),
    [
        ("analysis/growth/a.cpp", '"analysis/diagnose.h"'),
        ("report/html/a.cpp", '"snapshot/file/snapshot_file.h"'),
        ("base/a.cpp", "<fmt/format.h>"),
    ],
)
def test_an_include_of_a_lower_layer_passes(file, include, tmp_path):
    done = check(tmp_path, file, include)
    assert (done.returncode, done.stderr) == (0, "")
