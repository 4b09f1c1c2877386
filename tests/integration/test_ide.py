"""The shipped VS Code set-up, against the real lldb-dap."""

import os
import re
import shutil
import textwrap
from pathlib import Path

import pytest
from dap import Project
from support import (
    BUILD,
    LEAKING_REPRO,
    LLDB,
    PYTHONS,
    ROOT,
    Script,
    assert_error,
    run,
    unpin,
    write_repro,
)

ATTACH, LAUNCH = "unpin: attach to a process", "unpin: step through this file"
DEBUGGERS = [LLDB, *filter(None, os.environ.get("UNPIN_OTHER_LLDBS", "").splitlines())]
ADAPTERS = [path.with_name(path.name.replace("lldb", "lldb-dap")) for path in map(Path, DEBUGGERS)]
# VS Code makes no link in a longer answer, or in a longer line of output.
LONGEST_LINKED = 2000


@pytest.fixture(params=ADAPTERS, ids=str)
def adapter(request):
    return request.param


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Its interpreter has unpin beside it, as after `pip install`."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    folder = tmp_path / "my project"
    programs = folder / ".venv/bin"
    assert run(PYTHONS[0], "-m", "venv", "--without-pip", programs.parent).returncode == 0
    (programs / "unpin").symlink_to(BUILD / "bin/unpin")
    assert unpin("vscode", cwd=folder).returncode == 0
    return Project(folder, {"command:python.interpreterPath": programs / "python"})


def lines_linked_in(text):
    """The source line behind each FILE:LINE, all of which must be whole paths."""
    assert not re.search("[\x1b\r]", text.replace("\r\n", "\n"))
    links = re.findall(r"(?<!\S)(/[^:\n]+\.py):(\d+)", text)
    assert len(links) == len(re.findall(r"\.py:\d+", text)), text
    return {Path(file).read_text().splitlines()[int(line) - 1].strip() for file, line in links}


def test_attach_reports_links_and_leaves_the_process_running(project, adapter, leaking):
    project.variables["input:unpinPid"] = leaking.pid
    with project.debug(ATTACH, adapter) as session:
        assert session.start()["success"]
        answer = session.type("unpin leaks")
        assert "#1 LEAK  4.0 MiB on cpu · dead cycle" in answer
        assert {"def retry(attempts):", "OPEN.append(self)"} <= lines_linked_in(answer)
        assert "See `unpin help why`" in session.type("unpin why")
        assert "Use it in a shell" in session.type("unpin lldb")
        session.request("disconnect")
    assert leaking.ask("len(OPEN)") == 3


def test_a_report_too_long_for_links_has_its_sites_in_the_output(project, adapter, tmp_path):
    source = "".join(f"K{number} = []\nK{number}.append(big())\n" for number in range(20))
    with Script(tmp_path, source) as script:
        project.variables["input:unpinPid"] = script.pid
        with project.debug(ATTACH, adapter) as session:
            assert session.start()["success"]
            answer = session.type("unpin leaks --all")
            assert len(answer) > LONGEST_LINKED
            session.output_until("#20 fix at")
            session.request("disconnect")
            assert len(lines_linked_in(answer)) == 20
            assert lines_linked_in(session.output) == lines_linked_in(answer)


def test_launch_steps_through_a_repro_to_its_end(project, adapter):
    source = textwrap.dedent(LEAKING_REPRO) + "import os, sys; print(os.getcwd(), sys.prefix)"
    project.variables |= {"file": write_repro(project.folder, source), "input:unpinStep": "step"}
    with project.debug(LAUNCH, adapter) as session:
        assert session.start()["success"]
        session.output_until("Step 1 (warm-up): cpu 2.0 MiB")
        assert "Step 2: cpu 4.0 MiB (+2.0 MiB)" in session.type("unpin step")
        answer = session.type("unpin step 2")
        assert "#1 LEAK  8.0 MiB" in answer
        assert lines_linked_in(answer) == {"KEPT.append(bytearray(2 << 20))"}
        session.request("continue", threadId=session.event("stopped")["threadId"])
        assert session.event("exited")["exitCode"] == 0
        session.output_until(f"{project.folder} {project.folder}/.venv")


def test_a_launch_that_cannot_step_fails_with_the_reason(project, adapter):
    repro = write_repro(project.folder, LEAKING_REPRO)
    project.variables |= {"file": repro, "input:unpinStep": "stpe"}
    with project.debug(LAUNCH, adapter) as session:
        assert not session.start()["success"]
        session.output_until("Near matches: step")


def test_the_task_for_a_process_lists_leaks_and_not_owners(project, tmp_path):
    source = """
        WEIGHTS = big(8)
        def retrying(batch):
            def retry(): return batch, retry
        retrying(big(4))
    """
    with Script(tmp_path, source) as script:
        project.variables["input:unpinPid"] = script.pid
        done, problems = project.run_task("unpin: find leaks in a process")
    assert (done.returncode, "HELD" in done.stdout) == (0, True)
    (problem,) = problems
    assert (problem["file"], problem["severity"]) == (str(script.path), "error")
    assert int(problem["line"]) == script.line_of("def retry()")
    assert problem["message"].startswith("#1 leak of 4.0 MiB on cpu: ")


def test_the_task_for_a_file_points_at_what_grows(project):
    repro = write_repro(project.folder, LEAKING_REPRO)
    project.variables |= {"file": repro, "input:unpinStep": "step"}
    done, problems = project.run_task("unpin: find what grows in this file")
    assert done.returncode == 0
    assert [(each["file"], each["line"], each["severity"]) for each in problems] == [
        (str(repro), "4", "error")
    ]
    assert "__main__.KEPT[*]" in problems[0]["message"]
    assert_error(unpin("leaks", "--problems", "--json", "x.unpin"), "--problems is for text")


def test_the_tasks_fall_back_on_the_path_and_then_say_what_to_do(project, tmp_path):
    (project.folder / ".venv/bin/unpin").unlink()
    for program in ("sh", "dirname"):
        (tmp_path / program).symlink_to(shutil.which(program))
    done, _ = project.run_task("unpin: find the plugin", env={"PATH": str(tmp_path)})
    assert_error(done, "neither beside", "pip")
    project.run_task("unpin: find the plugin", env={"PATH": f"{tmp_path}:{BUILD / 'bin'}"})
    assert (project.folder / ".vscode/unpin.lldb").read_text() == unpin("lldb", "--init").stdout


def test_setting_up_copies_every_file_and_replaces_none(tmp_path):
    shipped = ROOT / "resources/vscode"
    own = tmp_path / ".vscode/launch.json"
    own.parent.mkdir()
    own.write_text("// mine\n")
    assert "Add unpin's entries to launch.json by hand" in unpin("vscode", tmp_path).stdout
    assert own.read_text() == "// mine\n"
    own.unlink()
    assert unpin("vscode", tmp_path).stdout.count("is up to date") == 3
    for file in shipped.iterdir():
        assert (own.parent / file.name).read_bytes() == file.read_bytes()
    assert_error(unpin("vscode", tmp_path / "absent"), "is not a folder")
    assert_error(unpin("vscode", "--force"), "no option")
