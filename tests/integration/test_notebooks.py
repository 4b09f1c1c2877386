"""The magics, `why` and `release` in a real Jupyter kernel, and what reports say of a kernel."""

import contextlib
import re
import textwrap

import pytest
from support import (
    KERNEL,
    MIB,
    ROOT,
    TORCHES,
    UNPIN,
    Script,
    labels,
    report,
    run,
    write_repro,
)

PACKAGE = {"PYTHONPATH": str(ROOT / "plugin/python"), "UNPIN_PROGRAM": str(UNPIN)}

ALL_OUTPUT = """
    def output_of(code):
        text, page = [], []
        def keep(message):
            content = message["content"]
            data = content.get("data", {})
            text.extend([content.get("text"), data.get("text/plain")])
            text.extend(content.get("traceback", []))
            page.append(data.get("text/html", ""))
        reply = client.execute_interactive(code, output_hook=keep, stop_on_error=False)["content"]
        text = "\\n".join(filter(None, text))
        return reply["status"], reply["execution_count"], text, "".join(page)
"""


class Notebook:
    def __init__(self, script):
        self.script = script
        self.pid = script.ask("manager.provisioner.pid")

    def run(self, code, status="ok"):
        """The cell's output as text. Its `number` and `html` are kept."""
        code = textwrap.dedent(code).strip()
        outcome, self.number, text, self.html = self.script.ask(f"output_of({code!r})")
        text = re.sub(r"\x1b\[[\d;]*m", "", text)
        assert outcome == status, text
        return text


@contextlib.contextmanager
def kernel(folder):
    with Script(folder, KERNEL + ALL_OUTPUT, TORCHES["old"], env=PACKAGE) as script:
        try:
            yield Notebook(script)
        finally:
            script.ask("manager.shutdown_kernel(now=True)")


@pytest.fixture
def notebook(tmp_path):
    with kernel(tmp_path) as started:
        started.run("%load_ext unpin\nimport unpin, weakref\nbig = lambda n=2: bytearray(n << 20)")
        yield started


def words(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def test_a_planted_leak_is_first_with_its_line_and_its_twin_passes(notebook):
    notebook.run("""
        weights, history = big(64), []
        def train_step(keep):
            batch = big()
            if keep:
                history.append(batch)
    """)
    line = f"In[{notebook.number}]:5 history.append(batch)"
    assert words(notebook.run("%%unpin --check --repeat 2\ntrain_step(False)")) == [
        "No leak. The cell ran 3 times."
    ]
    text = notebook.run("%%unpin --check\ntrain_step(True)", "error")
    assert words(text)[:3] == [
        "1 leak. The cell ran 4 times.",
        "LEAK history[*] 8.0 MiB (+2.0 MiB a run)",
        line,
    ]
    assert text.endswith("LeakError: Memory leaks through history[*].")
    assert words(notebook.run("%unpin"))[1:3] == ["SUSPECT history[*] 8.0 MiB", line]


def test_what_a_cell_left_behind_and_what_changed(notebook):
    notebook.run("class Shown(list): __repr__ = lambda self: 'shown'\nweights = big(8)")
    assert words(notebook.run("%unpin --check"))[1] == "8.0 MiB weights"
    first = notebook.number

    text = notebook.run("""
        %%unpin
        import asyncio

        kept = Shown()
        for _n in range(3):
            kept.append(await asyncio.sleep(0, big()))
        kept
    """)
    assert words(text)[:4] == [
        "shown",
        "This cell left behind 6.0 MiB on cpu.",
        "SUSPECT kept[*] 6.0 MiB (+6.0 MiB)",
        f"In[{notebook.number}]:6 kept.append(await asyncio.sleep(0, big()))",
    ]

    text = notebook.run("%%unpin\ndel weights\n(lambda batch: 1 / 0)(big(4))", "error")
    assert f"Cell In[{notebook.number}], line 3" in text and "_magics" not in text
    assert f"SUSPECT the error of In[{notebook.number}] 4.0 MiB (+4.0 MiB)" in words(text)
    assert "0 B -8.0 MiB weights" in words(text)

    notebook.run("globals()['<img src=x>'] = big(3)\nkept.append(big())  # <script>")
    text = notebook.run("%unpin --save now.unpin")
    assert f"Since In[{first}], that rose by 7.0 MiB on cpu." in " ".join(words(text))
    assert "&lt;img src=x&gt;" in notebook.html and "# &lt;script&gt;" in notebook.html
    assert "<img" not in notebook.html and "<script" not in notebook.html
    saved = report("leaks", notebook.script.path.with_name("now.unpin"))
    assert saved["findings"][0]["fixes"][0]["sites"][0] == {
        "file": f"In[{notebook.number - 1}]",
        "line": 2,
    }

    assert "--repeat N" in notebook.run("%unpin --help")
    for line, complaint in {
        "%unpin --nothing": "unrecognized arguments: --nothing",
        "%unpin --repeat 3": "Start the cell with %%unpin",
        "%%unpin --repeat 0\n1": "2 or more",
        "%unpin --min-bytes lots": "lots",
    }.items():
        text = notebook.run(line, "error")
        assert text.startswith("UsageError") and complaint in text
    notebook.run("%reload_ext unpin\n%unload_ext unpin")
    assert "not found" in notebook.run("%unpin", "error")


def test_release_frees_what_only_ipython_holds_and_keeps_every_variable(notebook):
    notebook.run("""
        class Model:
            def __init__(self, size): self.weight = big(size)
        class Result:
            def fill(self):
                self.rows = big(8)
                return self
        def fail(batch): raise ValueError
        model = Model(16)
    """)
    notebook.run("model")
    named = notebook.number
    notebook.run("Result().fill()")
    unnamed = notebook.number
    notebook.run("fail(Model(4))", "error")
    failed = notebook.number
    notebook.run("_, _1000 = Model(2), Model(1)")

    found = {
        each["bytes"] // MIB: each for each in report("leaks", "--pid", notebook.pid)["findings"]
    }
    verdicts = {size: each["verdict"] for size, each in found.items()}
    assert verdicts == {16: "held", 8: "suspect", 4: "suspect", 2: "held", 1: "held"}
    advice = {size: each["fixes"][0]["advice"] for size, each in found.items()}
    assert f"as Out[{named}]" in advice[16] and f"as Out[{unnamed}]" in advice[8]
    assert advice[4].startswith(f"In[{failed}] failed")
    assert all("unpin.release()" in advice[size] for size in (16, 8, 4))
    assert "%xdel" not in str(advice) and "IPython" not in advice[2] + advice[1]
    assert "__main__._" not in advice[16]
    assert found[4]["fixes"][0]["sites"] == []
    assert found[16]["fixes"][0]["edges"][0] == {"label": "__main__.model"}

    assert words(notebook.run("unpin.why(model)"))[:3] == [
        "Model: 2 holders. It stays until all of them let go.",
        "model",
        f"Out[{named}] kept by IPython",
    ]
    assert words(notebook.run("unpin.release()"))[:3] == [
        "Freed 12.0 MiB on cpu.",
        f"8.0 MiB Out[{unnamed}]",
        f"4.0 MiB the error of In[{failed}]",
    ]
    assert notebook.run("print([len(x.weight) >> 20 for x in (model, _, _1000)])") == "[16, 2, 1]\n"
    # The answers that are now in Out do not hold what they are about.
    notebook.run("watched = weakref.ref(model); del model; assert watched() is None")
    assert "Nothing holds it." in notebook.run("unpin.why(watched)")


def test_why_and_release_in_a_script(tmp_path, every_python):
    source = """
        import gc, unpin, weakref
        gc.disable()
        class Node: pass
        def main():
            node = Node()
            node.me, node.data = node, bytearray(4 << 20)
            CACHE["key"] = [node]
            watched = weakref.ref(node)
            del node
            unpin.why(CACHE["key"][0])
            CACHE.clear()
            unpin.why(Node)
            unpin.release()
            assert watched() is None
            assert "Nothing holds it" in unpin.why(Node(), quiet=True).text
        CACHE = {}
        main()
    """
    done = run(every_python, write_repro(tmp_path, source), env=PACKAGE)
    assert (done.returncode, done.stderr) == (0, "")
    lines = words(done.stdout)
    assert lines[:2] == ["Node: 1 holder.", "CACHE['key'][0]"]
    assert "Node.me in a dead cycle" in lines
    assert lines[-2:] == ["Freed 4.0 MiB on cpu.", "4.0 MiB a dead cycle through Node.me"]


OPTIMIZERS = """
    import torch
    from torch import nn, optim

    def layer(): return nn.Linear(512, 512)
    def trained(model, optimizer):
        loss = model(torch.ones(512)).sum()
        loss.backward()
        optimizer.step()
        return loss

    model = layer()
    stale = optim.Adam(model.parameters())
    trained(model, stale)

    model = layer()
    stateless = optim.SGD(model.parameters(), lr=1)
    loss = trained(model, stateless)

    model = nn.Sequential(layer(), layer())
    headless = optim.Adam(model.parameters())
    trained(model, headless)
    model[1] = layer()

    other = layer()
    healthy = optim.Adam(other.parameters())
    trained(other, healthy)

    image = nn.Parameter(torch.ones(512, 512))
    of_a_variable = optim.Adam([image])
    trained(lambda x: image, of_a_variable)

    of_master_copies = optim.SGD([other.weight.detach().clone().requires_grad_()], lr=1)
"""


def test_an_optimizer_whose_parameters_belong_to_no_model_is_a_suspect(tmp_path):
    with Script(tmp_path, OPTIMIZERS, TORCHES["new"]) as script:
        findings = script.report()["findings"]
    suspects = {
        frozenset(label.removeprefix("__main__.") for label in labels(each)): each
        for each in findings
        if each["verdict"] != "held"
    }
    assert set(suspects) == set(map(frozenset, [["stale"], ["stateless", "loss"], ["headless"]]))
    for finding in suspects.values():
        assert "make the optimizer again" in finding["fixes"][0]["advice"]
    assert "any of the 2 parameters" in suspects[frozenset(["stale"])]["evidence"][0]
    assert "2 of the 4 parameters" in suspects[frozenset(["headless"])]["evidence"][0]


@pytest.mark.slow
def test_a_model_that_only_out_keeps_is_no_model_for_its_optimizer(notebook):
    notebook.run("""
        import torch
        model = torch.nn.Linear(1024, 1024)
        opt = torch.optim.SGD(model.parameters(), lr=1)
        model.to("cpu")
    """)
    notebook.run("model = torch.nn.Linear(1024, 1024)\nrow = model.weight.detach()[0]")
    lines = words(notebook.run("%unpin"))
    assert lines[1] == f"SUSPECT opt and Out[{notebook.number - 2}] 4.0 MiB"
    assert "parameters that belong to no model" in " ".join(lines)
    assert sorted(words(notebook.run("unpin.why(model.weight[1])"))[1:]) == ["model.weight", "row"]


def test_a_list_is_still_suppressed_by_the_name_that_ipython_gave_it(notebook, tmp_path):
    notebook.run("history = []\nhistory")
    notebook.run("def step(): history.append(big())\nfor _i in range(8): step()")
    assert labels(report("leaks", "--pid", notebook.pid)["findings"][0]) == ["__main__.history[*]"]
    accepted = tmp_path / "accepted.toml"
    accepted.write_text('[[suppress]]\nedge = "__main__._[*]"\nreason = "Known."\n')
    found = report("leaks", "--pid", notebook.pid, "--suppressions", accepted)
    assert found["findings"][0]["suppressed"]
    assert 'Write edge = "__main__.history[*]"' in found["warnings"][0]
