"""The edits that every verb gives without a trial, and those that it must not give."""

import json
import os
import shutil

import cmarkgfm
import pytest
from patches import git_apply
from readers import offline_browser, read_sarif
from schemas import assert_described
from support import PYTHONS, Script, leaks_in, report, unpin

JOBS = """
    class Job:
        def __init__(self):
            self.data = big(4)
            self.action = self.size  # <b>bold</b> ```

        def size(self):
            return len(self.data)

    Job()
"""
MENDED = "        self.action = weakref.WeakMethod(self.size)  # <b>bold</b> ```"


def first_fix(answer):
    return leaks_in(answer)[0]["fixes"][0]


@pytest.fixture
def jobs(tmp_path):
    with Script(tmp_path, JOBS) as script:
        yield script


def test_leaks_and_why_have_the_edits(jobs):
    answer = assert_described("leaks", jobs.report())
    line = jobs.line_of("self.action")
    edits = [
        {"file": str(jobs.path), "first_line": 2, "last_line": 1, "text": "import weakref\n"},
        {"file": str(jobs.path), "first_line": line, "last_line": line, "text": MENDED + "\n"},
    ]
    assert first_fix(answer)["edits"] == edits
    assert first_fix(answer)["change"]["trial"] is None
    assert first_fix(jobs.report("why", "Job"))["edits"] == edits
    text = unpin("leaks", "--pid", jobs.pid).stdout
    assert f"+{MENDED}" in text and "This edit has not been tried" in text


def test_the_exports_have_the_diff(jobs, tmp_path):
    file = tmp_path / "jobs.unpin"
    report("snapshot", "--pid", jobs.pid, "-o", file)

    def export(format):
        return unpin("export", file, "--format", format, cwd=tmp_path).stdout

    page = tmp_path / "page.html"
    page.write_text(export("html"))
    with offline_browser() as browser:
        tab = browser.new_page()
        tab.goto(page.as_uri())
        assert f"+{MENDED}\n" in tab.locator(".diff ins").all_text_contents()
    markdown = export("markdown")
    assert "&lt;b&gt;bold&lt;/b&gt; ```\n" in cmarkgfm.github_flavored_markdown_to_html(markdown)
    (change,) = read_sarif(export("sarif"))["results"][0]["fixes"][0]["artifactChanges"]
    line = jobs.line_of("self.action")
    assert change["artifactLocation"]["uri"] == "target.py"
    assert change["replacements"][1] == {
        "deletedRegion": {"startLine": line, "startColumn": 1, "endLine": line + 1, "endColumn": 1},
        "insertedContent": {"text": MENDED + "\n"},
    }
    git_apply(tmp_path, markdown)
    assert MENDED in jobs.path.read_text()


@pytest.mark.parametrize("how", ["edited", "replaced by an older file", "removed"])
def test_a_file_that_may_differ_from_the_running_code_gets_none(tmp_path, how):
    older = tmp_path / "older.py"
    with Script(tmp_path, JOBS) as script:
        older.write_text(script.path.read_text().replace("big(4)", "big(5)"))
        os.utime(older, (1e9, 1e9))
        if how == "removed":
            script.path.unlink()
        else:
            (shutil.copy if how == "edited" else shutil.copy2)(older, script.path)
        best = first_fix(script.report())
    assert best["edits"] == []
    assert ("not found" if how == "removed" else "may differ") in best["why_no_edits"]


def test_a_file_whose_functions_have_moved_gets_none(tmp_path):
    moved = tmp_path / "moved.py"
    with Script(tmp_path, JOBS) as script:
        moved.write_text("\n" + script.path.read_text())
        os.utime(moved, (1e9, 1e9))
        script.path.unlink()
        os.link(moved, script.path)
        best = first_fix(script.report())
    assert (best["edits"], best["why_no_edits"]) == ([], "target.py differs from the running code.")


def test_without_an_interpreter_the_advice_stands(jobs):
    done = unpin("leaks", "--pid", jobs.pid, "--json", env={"PATH": "/nowhere"})
    best = first_fix(json.loads(done.stdout))
    assert (best["edits"], "No python3" in best["why_no_edits"]) == ([], True)
    assert "WeakMethod" in best["advice"]


UNSAFE = {
    "a closure that is called later": """
        def counter(data):
            def down(left):
                return len(data) + data[0] if left == 0 else down(left - 1)
            return down
        counter(big(4))
    """,
    "a back pointer that is compared": """
        class Part:
            def __init__(self, owner):
                self.owner = owner
            def is_of(self, whole):
                return self.owner is whole
        class Whole:
            def __init__(self):
                self.data, self.part = big(4), Part(self)
        Whole()
    """,
    "an attribute that also takes functions": JOBS
    + """
    def replace(job):
        job.action = lambda: 0
    """,
}


@pytest.mark.parametrize("case", UNSAFE)
def test_an_edit_that_may_break_the_program_waits_for_a_trial(tmp_path, case):
    with Script(tmp_path, UNSAFE[case], PYTHONS[0]) as script:
        best = first_fix(script.report())
    assert (best["edits"], "`unpin fix`" in best["why_no_edits"]) == ([], True)
