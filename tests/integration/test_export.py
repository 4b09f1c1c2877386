"""`unpin export`: each format in a real reader of it."""

import html
import os
import re
import resource
import signal
import subprocess
from types import SimpleNamespace
from urllib.parse import unquote_to_bytes

import cmarkgfm
import pytest
from readers import Heap, draw_mermaid, offline_browser, read_sarif
from support import (
    MIB,
    ROOT,
    TWO_LEAKS,
    UNPIN,
    Script,
    assert_error,
    report,
    run,
    unpin,
    unshare,
)

TENSORS = ROOT / "tests/data/version-1-tensors.unpin"
LOST_COUNTS = ROOT / "tests/data/version-2.unpin"
WARNING = "unreadable or half-made objects"

# Each is a class's name, an attribute, a key and a file's name in the program below.
NAMES = [
    "<script>alert(1)</script><img src=x onerror=alert(2)>",
    "a\"b'c`d```e|f]]>g-->&lt;#35;{0}\\n\\",
    "%%{init: {}}%% # x\n\tend\x00\x1b[31m",
    "é模😀\u202e\udc80\udcff",
    "**a** __b__ [c](1) $$x$$ fa:fa-x ~~d~~ @e www.f.org http://g.org",
    "1. direction TB style a:#b; click  n0",
]


def shown(name):
    def escape(match):
        code = ord(match[0])
        return f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}"

    return re.sub("[\x00-\x1f\u202e\udc80-\udcff]", escape, name)


def file_of(name):
    return name.replace("/", "").replace("\0", "") + ".py"


HOSTILE = f"""
    gc.collect(); gc.freeze()
    for number, (name, file) in enumerate({[(name, file_of(name)) for name in NAMES]!a}):
        path = os.path.join(os.path.dirname(__file__), file)
        source = "class Job:\\n def tie(self):\\n  self.me%d = self  # <script>\\n" % number
        open(path, "w").write(source)
        module = type(sys)("m%d" % number)
        sys.modules[module.__name__] = module
        module.__file__ = path
        exec(compile(source, path, "exec"), vars(module))
        job = module.Job()
        job.tie()
        module.Job.__qualname__ = name
        vars(job)[name] = {{name: big()}}
        del job
    # A pointer to nowhere, for a warning.
    BROKEN = tuple([None])
    ctypes.c_uint64.from_address(id(BROKEN) + 24).value = 0xDEAD0000
"""


def saved(folder, source):
    with Script(folder, source) as script:
        script.report("snapshot", "-o", folder / "x.unpin")
    file = folder / "x.unpin"
    return SimpleNamespace(script=script, folder=folder, file=file, leaks=report("leaks", file))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("plain"), TWO_LEAKS + "    WEIGHTS = big(2)\n")


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("hostile"), HOSTILE)


@pytest.fixture(scope="module")
def browser():
    with offline_browser() as context:
        yield context


def export(file, format, *arguments, **options):
    done = unpin("export", file, "--format", format, *arguments, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("x.html", "<!DOCTYPE html>"),
        ("x.HTM", "<!DOCTYPE html>"),
        ("x.md", "## 4.0 MiB leaked"),
        ("x.markdown", "## 4.0 MiB leaked"),
        ("x.sarif", '{\n  "$schema"'),
        ("x.sarif.json", '{\n  "$schema"'),
        ("x.heapsnapshot", '{"snapshot":'),
    ],
)
def test_the_name_of_the_output_tells_the_format(name, start, tmp_path):
    output = tmp_path / name
    assert report("export", TENSORS, "-o", output)["file_bytes"] == output.stat().st_size
    assert output.read_text().startswith(start)


def test_a_wrong_export_names_the_remedy(tmp_path):
    assert_error(unpin("export", TENSORS, "--format", "heapsnapshot"), "FILE.heapsnapshot")
    assert_error(unpin("export", TENSORS, "-o", tmp_path / "x.json"), "sarif", "leaks --json")
    assert_error(unpin("export", TENSORS, "-o", tmp_path / "no/x.heapsnapshot"), "folder")
    assert_error(unpin("export", TENSORS, "--format", "heapsnapshot", "-o", tmp_path), "directory")


def test_a_warning_reaches_a_picture(hostile):
    assert "Warning: " in export(hostile.file, "svg")
    assert WARNING in export(hostile.file, "dot").replace("\\l", " ")


def place_of(location):
    physical = location["physicalLocation"]
    return physical["artifactLocation"], physical.get("region", {}).get("startLine")


def test_sarif_has_leaks_and_suspects_at_their_lines(plain):
    log = read_sarif(export(plain.file, "sarif", cwd=plain.folder))
    cycle, sessions = log["results"]
    rules = log["tool"]["driver"]["rules"]
    for result, finding in zip(log["results"], plain.leaks["findings"], strict=False):
        assert result["ruleId"] == rules[result["ruleIndex"]]["id"] == finding["kind"]
        assert result["partialFingerprints"] == {
            "unpinSignature/v1": finding["signature"],
            "primaryLocationLineHash": finding["signature"] + ":1",
        }
        assert result["properties"]["bytes"] == finding["bytes"]
        assert finding["fixes"][0]["advice"] in result["message"]["text"]
    assert (cycle["level"], sessions["level"]) == ("error", "warning")
    target = {"uri": "target.py", "uriBaseId": "SRCROOT"}
    assert place_of(cycle["locations"][0]) == (target, plain.script.line_of("return batch"))
    assert (target, plain.script.line_of("BY_ID[number]")) in map(
        place_of, sessions["relatedLocations"]
    )
    assert log["originalUriBaseIds"]["SRCROOT"]["uri"] == plain.folder.as_uri() + "/"
    assert "✂ captures retry" in [edge["label"]["text"] for edge in cycle["graphs"][0]["edges"]]


def test_sarif_has_an_ordinary_owner_only_when_asked(plain):
    (owner,) = read_sarif(export(plain.file, "sarif", "--finding", 3))["results"]
    assert (owner["level"], owner["properties"]["verdict"]) == ("note", "held")
    assert owner in read_sarif(export(plain.file, "sarif", "--all"))["results"]
    assert read_sarif(export(plain.file, "sarif", "--min-bytes", "1G"))["results"] == []


def test_sarif_names_a_file_outside_the_working_directory_in_full(plain):
    # Its name is the start of the file's path, but it is not a folder above it.
    (plain.folder / "target").mkdir()
    cycle = read_sarif(export(plain.file, "sarif", cwd=plain.folder / "target"))["results"][0]
    assert place_of(cycle["locations"][0])[0] == {"uri": plain.script.path.as_uri()}


def test_sarif_follows_a_link_and_puts_a_leaked_count_on_the_program(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    source = """
    def lose():
        ctypes.pythonapi.Py_IncRef(ctypes.py_object([big(2)]))
    for _ in range(3):
        lose()
    """
    file = saved(tmp_path / "link", source).file
    (result,) = read_sarif(export(file, "sarif", "--finding", 1, cwd=tmp_path / "link"))["results"]
    assert place_of(result["locations"][0]) == ({"uri": "target.py", "uriBaseId": "SRCROOT"}, 1)


def test_sarif_keeps_names_as_text(hostile):
    log = read_sarif(export(hostile.file, "sarif", cwd=hostile.folder))
    assert WARNING in log["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"]
    files = {unquote_to_bytes(place_of(each["locations"][0])[0]["uri"]) for each in log["results"]}
    texts = [each["message"]["text"] for each in log["results"]]
    assert not re.search(r"[^\\]\]\(", "".join(texts)), "a name became a link"
    # As a reader does, which fills in placeholders and takes the escapes off brackets.
    read = [re.sub(r"\\([][\\])", r"\1", text) if "](" in text else text for text in texts]
    for name in NAMES:
        assert f"{shown(name)}.me" in "".join(read).format()
        assert os.fsencode(file_of(name)) in files


def rendered(markdown):
    return cmarkgfm.github_flavored_markdown_to_html(markdown, cmarkgfm.Options.CMARK_OPT_UNSAFE)


def test_markdown_is_a_bug_report_without_the_reporters_folders(plain, browser):
    text = export(plain.file, "md", "--limit", 2)
    assert "| cpu | 5 | 9.0 MiB | 4.0 MiB |" in text
    assert "**Fix 1 frees 3.0 MiB**: `__main__." in text
    assert "This has 2 of 3 findings" in text
    assert f"`target.py:{plain.script.line_of('return batch')}`" in text
    assert str(plain.folder) not in text
    with browser.new_page() as page:
        cycle, sessions = draw_mermaid(page, rendered(text))
    assert sorted(cycle["edges"]) == ["captures batch", "✂ captures retry"]
    assert ["bytearray", "4.0 MiB on cpu"] in cycle["nodes"]
    assert sessions["nodes"].count(["module __main__", "(root)"]) == 1


def test_markdown_and_mermaid_keep_names_as_text(hostile, browser):
    markup = rendered(export(hostile.file, "md", "--limit", 100))
    own = "h2 h3 p blockquote strong table thead tbody tr th td pre code details summary ul li hr"
    assert set(re.findall(r"<(\w+)", markup)) == set(own.split())
    prose = html.unescape(re.sub(r"<pre.*?</pre>|<[^>]*>", "", markup, flags=re.S))
    assert WARNING in prose
    with browser.new_page() as page:
        graphs = draw_mermaid(page, markup)
    assert {tag for graph in graphs for tag in graph["tags"]} == {"div", "span", "p", "br"}
    for name in map(shown, NAMES):
        assert f"{name}.me" in prose
        (graph,) = [graph for graph in graphs if [name] in graph["nodes"]]
        assert {f".{name}", f"['{name}']"} <= set(graph["edges"])


@pytest.fixture
def open_page(browser, tmp_path):
    """Exports a page and opens it. It must ask for nothing, run nothing and cause no complaint."""
    events = []
    with browser.new_page() as page:
        page.on("request", lambda it: it.url.startswith("data:") or events.append(it.url))
        for event in ("dialog", "console", "pageerror"):
            page.on(event, events.append)

        def show(file, *arguments, **options):
            path = tmp_path / "report.html"
            path.write_text(export(file, "html", *arguments, **options))
            page.goto(path.as_uri())
            assert events.pop(0) == path.as_uri()
            return page

        yield show
    assert events == []


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_the_page_has_the_diagnosis_its_source_and_the_buffers(plain, open_page):
    page = open_page(plain.file)
    assert texts(page, "h1") == ["4.0 MiB leaked"]
    assert texts(page, ".key span") == ["4.0 MiB leaked", "3.0 MiB suspect", "2.0 MiB held"]
    assert texts(page, "#finding-1 .edge") == ["✂ captures retry", "captures batch"]
    assert "return batch if" in texts(page, "#finding-1 mark")[0]
    assert page.locator("#finding-2 .trace").count() == 2
    assert "__main__.WEIGHTS" in texts(page, "#buffers code")
    widths = page.evaluate("[...document.images].map((image) => image.naturalWidth)")
    assert len(widths) == 3 and min(widths) > 100

    assert not page.locator("#finding-3").is_visible()
    page.click("nav >> text=#3")
    assert page.locator("#finding-3").is_visible()
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_an_owner_has_no_scissors_and_no_fix_in_any_picture(plain, open_page):
    card = open_page(plain.file).locator(".finding.held").text_content()
    for text in (card, *(export(plain.file, each, "--finding", 3) for each in ("md", "dot"))):
        assert "WEIGHTS" in text
        assert not re.search("✂|Fix", text)


def test_the_page_of_a_series_has_its_chart_and_its_rates(open_page):
    page = open_page(ROOT / "tests/golden/growing_list")
    assert texts(page, "h1") == ["A leak of 2.0 MiB a step"]
    assert texts(page, "#growth .key span") == ["cpu", "__main__.KEPT[*]"]
    assert texts(page, ".rate")[0].startswith("+2.0 MiB a step")
    assert "✂ every entry, such as [0]" in texts(page, "#finding-1 .edge")
    total, leak = page.evaluate(
        """[...document.querySelectorAll("#growth polyline")].map((line) => ({
            width: parseFloat(getComputedStyle(line).strokeWidth),
            heights: [...line.points].map((point) => -point.y)}))"""
    )
    assert total["heights"] == leak["heights"] == sorted(set(leak["heights"]))
    assert (len(leak["heights"]), total["width"] > leak["width"] + 2) == (6, True)


def test_a_step_verb_writes_the_page_and_every_format_takes_a_series(tmp_path):
    done = unpin("diff", ROOT / "tests/golden/growing_list", "--check", "-o", tmp_path / "x.html")
    assert (done.returncode, 'id="growth"' in (tmp_path / "x.html").read_text()) == (1, True)
    # The finding of this series holds nothing in the last step, and so has no trace.
    for ending in ("html", "md", "sarif", "dot", "heapsnapshot"):
        output = tmp_path / f"past.{ending}"
        report("export", ROOT / "tests/golden/collected_cycles", "-o", output)
        assert "Node.parent" in output.read_text()


def test_the_page_draws_its_traces_without_graphviz(open_page, tmp_path):
    page = open_page(TENSORS, env={"PATH": str(tmp_path)})
    assert page.locator("img").count() == 0
    assert "`dot` is not on the PATH" in texts(page, ".remarks")[0]
    nodes = page.locator("#finding-1 .node")
    assert nodes.last.text_content() == "Tensor float32[1048576] 4.0 MiB on cuda:1"
    assert nodes.first.bounding_box()["y"] < nodes.last.bounding_box()["y"]
    assert texts(page, ".uncertain") == ["weak-keyed value"]


def test_the_page_shows_no_source_that_may_be_another(open_page, tmp_path):
    case = saved(tmp_path, TWO_LEAKS)
    later = case.leaks["process"]["captured_at"] + 60
    os.utime(case.script.path, (later, later))
    page = open_page(case.file)
    assert page.locator("pre").count() == 0
    assert "has changed since" in texts(page, "figure p")[0]
    case.script.path.unlink()
    assert "not found" in texts(open_page(case.file), "figure p")[0]


def test_the_page_keeps_names_as_text(hostile, open_page):
    page = open_page(hostile.file)
    assert WARNING in texts(page, "[role=alert]")[0]
    assert page.locator("script, img:not(.graph img)").count() == 0
    assert all(page.evaluate("[...document.images].map((image) => image.naturalWidth)"))
    assert set(texts(page, "mark")) >= {
        f"  self.me{n} = self  # <script>" for n in range(len(NAMES))
    }
    nodes, edges, files = (texts(page, each) for each in (".node span", ".edge", "figcaption"))
    for name in NAMES:
        assert shown(name) in nodes
        assert {f".{shown(name)}", f"['{shown(name)}']"} <= set(edges)
        assert f"{hostile.folder}/{shown(file_of(name))}:3" in files


def heap_of(browser, source, folder, name="x.heapsnapshot"):
    report("export", *source, "-o", folder / name)
    return Heap(browser, folder / name)


def test_devtools_gives_each_holder_the_bytes_that_it_keeps(browser, tmp_path):
    # The pages of the large one are never touched.
    source = TWO_LEAKS + '    HUGE = {"key": bytes(5 << 30)}\n'
    with Script(tmp_path, source) as script:
        heap = heap_of(browser, ("--pid", script.pid), tmp_path)
        script.ask("Session(3) and None")
        later = heap_of(browser, ("--pid", script.pid), tmp_path)

    def mebibytes(node):
        return int(node.retained // MIB)

    module = heap.only("globals of module __main__")
    assert sum(node.size for node in heap.all("(buffers on cpu)")) == (5 << 30) + 7 * MIB
    assert mebibytes(module["HUGE"]["key"]) == 5 << 10
    assert [mebibytes(each) for each in heap.all("Session")] == [1, 1, 1]
    assert mebibytes(module["OPEN"]) == 0, "BY_ID holds them too"
    assert module["OPEN"][1] is module["BY_ID"][1]
    assert "weak" in [
        type for _, type, to in module["WATCHED"].edges if heap.nodes[to].name == "Session"
    ]
    assert mebibytes(heap.only("(Dead cycles)")) == 4
    assert max(map(mebibytes, heap.only("(Dead cycles)").below())) == 4
    assert min(node.distance for node in heap.nodes) == 0, "something is not reached"

    bookmark = heap.only("(Findings)")[1]
    assert bookmark.name == "#1 LEAK 4.0 MiB on cpu ✂ retry captures retry"
    assert (bookmark.retained, mebibytes(bookmark["instance"])) == (0, 4)

    assert len({node.id for node in heap.nodes}) == len(heap.nodes)
    before, after = ({node.id for node in each.all("Session")} for each in (heap, later))
    assert (len(before - after), len(after - before)) == (0, 1)


def test_devtools_tells_devices_and_leaked_counts_apart(browser, tmp_path):
    heap = heap_of(browser, [TENSORS], tmp_path)
    assert heap.only("(buffers on cuda:1)").size == 4 * MIB
    assert heap.only("Tensor float32[16]").retained // MIB == 1
    lost = heap_of(browser, [LOST_COUNTS], tmp_path).only("(Leaked reference counts)")
    assert lost.retained // MIB == 3


def test_devtools_keeps_names_as_text(hostile, browser, tmp_path):
    heap = heap_of(browser, [hostile.file], tmp_path)
    assert any(WARNING in name for name in heap.classes)
    edges = {name for node in heap.nodes for name, _, _ in node.edges}
    for name in map(shown, NAMES):
        assert heap.only(name).retained // MIB == 1
        assert name in edges


def test_a_heap_snapshot_is_streamed_and_stops_at_ctrl_c(tmp_path):
    file = saved(tmp_path, "    ROWS = [[n] for n in range(300_000)]\n").file
    command = [UNPIN, "export", file, "--format", "heapsnapshot", "-o"]

    # The first of some 30 MB arrive while it is still at work on the rest.
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen([*command, tmp_path / "pipe"], stderr=subprocess.PIPE) as child:
        with open(tmp_path / "pipe", "rb") as pipe:
            assert pipe.read(12) == b'{"snapshot":'
            child.send_signal(signal.SIGINT)
            assert len(pipe.read()) < 3 * MIB
        assert b"Interrupted" in child.stderr.read()


def test_a_write_that_fails_half_way_leaves_the_old_file(plain, tmp_path):
    output = tmp_path / "x.heapsnapshot"
    output.write_text("old")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert_error(unpin("export", plain.file, "-o", output, preexec_fn=limit), "Free some space")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_full_disk_leaves_nothing(plain, tmp_path):
    script = 'mount -t tmpfs -o size=64k small "$1" && "$2" export "$3" -o "$1/x.heapsnapshot"'
    script += '; status=$?; ls -A "$1"; exit $status'
    done = run(*unshare("--mount"), "sh", "-c", script, "sh", tmp_path, UNPIN, plain.file)
    assert_error(done, "No space left", "Free some space")


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_file_that_is_replaced_keeps_its_mode(mode, tmp_path):
    output = tmp_path / "report.md"
    output.touch()
    output.chmod(mode)
    report("export", TENSORS, "-o", output)
    assert (output.stat().st_mode & 0o777, output.stat().st_size > 0) == (mode, True)
