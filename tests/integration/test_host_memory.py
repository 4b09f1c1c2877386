"""`unpin memory` on processes whose memory is known."""

import json
import re
import shutil
from pathlib import Path

import pytest
from schemas import assert_described
from support import (
    MATRIX,
    MIB,
    PACKAGES,
    PYTHONS,
    ROOT,
    TORCHES,
    Script,
    assert_error,
    lldb,
    report,
    run,
    unpin,
)

LIBC = """
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    def filled(size):
        return ctypes.memset(libc.malloc(size), 0x3F, size)
    def anonymous():
        return int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) << 10
    def trim():
        before = anonymous()
        libc.malloc_trim(0)
        return before - anonymous()
"""


def near(mib):
    return pytest.approx(mib * MIB, rel=0.08)


def lines_of(answer):
    return {line["id"]: line["bytes"] for line in answer["lines"]}


def holders_of(answer, name):
    line = next(line for line in answer["lines"] if line["id"] == name)
    return {holder["label"]: holder["bytes"] for holder in line["holders"]}


def only_cause(answer, line):
    assert [cause["line"] for cause in answer["causes"]] == [line]
    return answer["causes"][0]


def rollup(pid, field):
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.search(rf"^{field}: +(\d+)", text, re.M)[1]) << 10


def account(script, *options):
    """The report, whose lines must add up."""
    answer = assert_described("memory", script.report("memory", *options))
    lines = answer["lines"]
    for index, line in enumerate(lines):
        below = lines[index + 1 :]
        end = next((at for at, each in enumerate(below) if each["depth"] <= line["depth"]), None)
        parts = [each["bytes"] for each in below[:end] if each["depth"] == line["depth"] + 1]
        assert not parts or sum(parts) == pytest.approx(line["bytes"], abs=64 << 10), line
    assert answer["unexplained_bytes"] < answer["resident_bytes"] / 200
    return answer


@pytest.mark.parametrize("python", MATRIX.values())
def test_a_healthy_process_has_the_kernels_total_and_no_cause(tmp_path, python):
    source = """
        import mmap
        DATA, ROWS = big(48), [str(number) * 4 for number in range(200_000)]
        DATA[::4096] = bytes(len(DATA) // 4096)
        SHARED, PRIVATE = mmap.mmap(-1, 8 << 20), mmap.mmap(-1, 6 << 20, flags=mmap.MAP_PRIVATE)
        for each in SHARED, PRIVATE:
            each[::4096] = bytes(len(each) // 4096)
    """
    with Script(tmp_path, source, python) as script:
        answer = account(script)
        assert answer["resident_bytes"] == pytest.approx(rollup(script.pid, "Rss"), rel=0.01)
    lines = lines_of(answer)
    assert answer["causes"] == []
    assert lines["buffers"] == near(48)
    assert lines["shared"] == near(8)
    assert lines["anonymous/objects"] == near(6)
    assert lines["malloc/leaked"] < MIB / 4
    assert lines.get("anonymous/ownerless", 0) < answer["resident_bytes"] / 20
    assert holders_of(answer, "buffers") == {"__main__.DATA": near(48)}
    assert holders_of(answer, "python/objects")["__main__.ROWS"] > 12 * MIB


def test_pages_that_were_never_touched_are_not_resident(tmp_path):
    with Script(tmp_path, LIBC + "    KEPT = libc.malloc(1 << 30)") as script:
        assert lines_of(account(script))["malloc"] < 16 * MIB


def test_free_chunks_are_a_cause_and_the_trim_is_predicted(tmp_path):
    source = """
    blocks = [filled(60_000) for _ in range(2400)]
    for index, block in enumerate(blocks):
        if index % 20 != 19:
            libc.free(block)
    """
    with Script(tmp_path, LIBC + source) as script:
        answer = account(script)
        assert answer["trim_frees_bytes"] == pytest.approx(script.ask("trim()"), rel=0.01)
        assert account(script)["causes"] == []
    cause = only_cause(answer, "malloc/free")
    assert cause["bytes"] == near(130)
    assert "malloc_trim(0) returns" in cause["remedy"]


def test_what_a_trim_cannot_reach_gets_another_remedy(tmp_path):
    source = """
    from concurrent.futures import ThreadPoolExecutor
    libc.free(filled(24 << 20))  # raises the size from which malloc maps a block
    pools = [ThreadPoolExecutor(1) for _ in range(5)]
    for pool in pools:
        pool.submit(lambda: libc.free(filled(20 << 20))).result()
    """
    with Script(tmp_path, LIBC + source) as script:
        answer = account(script)
        assert answer["trim_frees_bytes"] == pytest.approx(script.ask("trim()"), abs=MIB / 2)
    assert lines_of(answer)["malloc/free/thread_tops"] == near(100)
    assert "MALLOC_ARENA_MAX" in only_cause(answer, "malloc/free")["remedy"]


def test_an_allocator_inside_a_library_gets_that_librarys_remedy(tmp_path):
    source = """
        import pyarrow
        columns = [pyarrow.repeat(1.5, 250_000) for _ in range(100)]
        del columns
    """
    with Script(tmp_path, source, PACKAGES) as script:
        cause = only_cause(account(script), "malloc/free")
        script.ask("pyarrow.default_memory_pool().release_unused()")
        assert account(script)["causes"] == []
    assert "mimalloc in libarrow" in cause["summary"]
    assert "release_unused" in cause["remedy"]


def test_chunks_in_fast_bins_are_free_and_not_leaked(tmp_path):
    source = """
    import array
    blocks = array.array("Q", (libc.malloc(100) for _ in range(100_000)))
    for block in blocks:
        libc.free(block)
    ctypes.memset(blocks.buffer_info()[0], 0, 8 * len(blocks))
    """
    with Script(tmp_path, LIBC + source) as script:
        lines = lines_of(account(script))
    assert lines["malloc/leaked"] < MIB / 4
    assert lines["malloc/free"] > 10 * MIB


def test_survivors_that_pin_pythons_arenas(tmp_path):
    with Script(tmp_path, "KEPT = [str(n) * 20 for n in range(700_000)][::1000]") as script:
        assert only_cause(account(script), "python/free")["bytes"] > 90 * MIB


def test_the_stacks_of_threads_that_never_end(tmp_path):
    source = """
        import threading
        sys.setrecursionlimit(10_000)
        descended, never = threading.Semaphore(0), threading.Event()
        def parse_and_wait():
            json.loads("[" * 4000 + "]" * 4000)
            descended.release()
            never.wait()
        for _ in range(250):
            threading.Thread(target=parse_and_wait, daemon=True).start()
            descended.acquire()
    """
    with Script(tmp_path, source) as script:
        cause = only_cause(account(script), "stacks")
    assert "250 are threads in parse_and_wait (target.py:" in cause["summary"]


FAMILY = """
    import subprocess
    ROWS = [{"name": str(number) * 8} for number in range(400_000)]
    done, signal = os.pipe()
    WORKER = os.fork()
    if WORKER == 0:
        ctypes.CDLL(None).prctl(1, 9)  # ends with its parent
        ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)
        sum(len(row["name"]) for row in ROWS[:%d])
        os.write(signal, b".")
        os.read(os.pipe()[0], 1)
    os.read(done, 1)
    OTHER = subprocess.Popen("cat", stdin=subprocess.PIPE)
"""


@pytest.mark.parametrize("rows_read", [0, 400_000])
def test_a_family_counts_each_page_once_and_names_what_was_copied(tmp_path, rows_read):
    with Script(tmp_path, FAMILY % rows_read) as script:
        answer = account(script, "--children")
        pids = [script.pid, *script.ask("[WORKER, OTHER.pid]")]
        total = sum(rollup(pid, "Pss") for pid in pids)
        assert "--children" in script.report("memory")["warnings"][0]
    assert answer["resident_bytes"] == pytest.approx(total, rel=0.03)
    assert {process["pid"] for process in answer["processes"]} == set(pids[:2])
    assert lines_of(answer)["foreign"] > 0
    if rows_read == 0:
        assert answer["causes"] == []
    else:
        assert "__main__.ROWS" in only_cause(answer, "copied")["summary"]


@pytest.mark.slow
def test_a_training_job_with_workers_is_explained_and_has_no_cause(tmp_path):
    source = """
        import torch, transformers
        config = transformers.GPT2Config(n_layer=2, n_embd=128, n_head=4, vocab_size=8000)
        model = transformers.GPT2LMHeadModel(config)
        optimizer = torch.optim.AdamW(model.parameters())
        admit = lambda _: ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)
        tokens = torch.randint(8000, (512, 64))
        batches = iter(torch.utils.data.DataLoader(tokens, 8, num_workers=1, worker_init_fn=admit))
        for _ in range(3):
            batch = next(batches)
            optimizer.zero_grad()
            model(batch, labels=batch).loss.backward()
            optimizer.step()
    """
    with Script(tmp_path, source, TORCHES["new"]) as script:
        answer = account(script, "--children")
        script.ask("batches._shutdown_workers()")
    assert answer["causes"] == []
    ownerless = answer["unexplained_bytes"] + lines_of(answer)["anonymous"]
    assert ownerless < 0.02 * answer["resident_bytes"]
    assert lines_of(answer)["malloc/leaked"] < MIB


def test_a_file_a_core_lldb_the_page_and_the_package_agree(tmp_path):
    source = f"""
    sys.path.insert(0, {str(ROOT / "plugin/python")!r})
    import unpin
    for _ in range(40):
        filled(1 << 20)
    """
    saved, page = tmp_path / "x.unpin", tmp_path / "x.html"
    with Script(tmp_path, LIBC + source, PYTHONS[-1]) as script:
        answers = [account(script)]
        script.report("snapshot", "-o", saved)
        lldb(f"unpin memory --json -o '{tmp_path}/lldb'", pid=script.pid, folder=tmp_path)
        assert run(shutil.which("gcore"), "-o", tmp_path / "core", script.pid).returncode == 0
        answers.append(report("memory", "--core", tmp_path / f"core.{script.pid}"))
        assert script.ask("unpin.memory(quiet=True).lines['malloc/leaked']") == near(40)
    answers += [report("memory", saved), json.loads((tmp_path / "lldb").read_text())]
    for answer in answers:
        assert only_cause(answer, "malloc/leaked")["bytes"] == near(40)
    assert "No kernel said" in answers[1]["warnings"][0]
    summary = answers[2]["causes"][0]["summary"]
    assert summary in unpin("memory", saved).stdout
    report("export", saved, "-o", page)
    assert summary in page.read_text()


def test_an_older_file_is_refused_with_the_remedy():
    done = unpin("memory", ROOT / "tests/data/version-2.unpin")
    assert_error(done, "did not record host memory", "unpin snapshot")
