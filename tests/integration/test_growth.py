"""What a series of snapshots calls a leak, and what it does not."""

import json
import subprocess
import sys

import pytest
from support import (
    MIB,
    TORCHES,
    UNPIN,
    Script,
    labels,
    leaks_in,
    report,
    run_repro,
    unpin,
    wait_until,
)


def grow(folder, source, steps=4):
    loop = f"\n        for number in range(1, {steps + 1}):\n            step(number)\n"
    return run_repro(folder, source + loop, "--at", "step")


def by_label(answer):
    return {" ".join(labels(f)): f for f in answer["findings"] if f["fixes"]}


def test_warm_up_and_bounded_caches_are_not_leaks(tmp_path):
    source = """
        import collections, functools
        STATE, RECENT, WINDOW, LOSSES = {}, {}, collections.deque(maxlen=100), []
        @functools.lru_cache(maxsize=64)
        def table(size): return big()
        def step(number):
            global batch
            if not STATE: STATE.update(mean=big(8), variance=big(8))
            RECENT[number] = big()
            RECENT.pop(number - 4, None)
            WINDOW.append(big())
            table(number)
            batch = big([1, 2, 2.1, 5, 6, 2][number - 1])
            LOSSES.append(number / 2)
            getattr(RECENT, f"looked_up_{number}", None)
    """
    answer = grow(tmp_path, source, 6)
    assert leaks_in(answer) == []
    trends = {label: finding["trend"] for label, finding in by_label(answer).items()}
    assert trends["__main__.RECENT[*]"] == "levelled"
    assert trends["__main__.WINDOW[*]"] == trends["lru_cache(table)[*]"] == "filling"
    assert by_label(answer)["__main__.RECENT[*]"]["verdict"] == "held"


def test_batches_that_happen_to_get_larger_are_not_a_leak(tmp_path):
    source = """
        def step(number):
            global batch, joined
            batch, joined = big([1, 2, 2.1, 5][number - 1]), big(number)
    """
    found = by_label(grow(tmp_path, source))
    assert found["__main__.batch"]["verdict"] == "suspect"
    assert found["__main__.joined"]["verdict"] == "leak"


@pytest.mark.parametrize("steps", [20, 23])
def test_a_leak_at_evaluation_is_found_beside_a_sawtooth(tmp_path, steps):
    source = """
        PENDING, PREDICTIONS = [], []
        def step(number):
            PENDING.append(big(4))
            if number % 5 == 0:
                PENDING.clear()
                PREDICTIONS.append(big(5))
    """
    answer = grow(tmp_path, source, steps)
    [leak] = leaks_in(answer)
    assert (labels(leak), leak["trend"]) == (["__main__.PREDICTIONS[*]"], "low_water")
    assert (leak["bytes"], leak["bytes_per_step"]) == (20 * MIB, MIB)
    tooth = by_label(answer)["__main__.PENDING[*]"]
    assert (tooth["verdict"], tooth["trend"], tooth["peak_bytes"]) == ("held", "sawtooth", 16 * MIB)


def test_plain_objects_counts_and_containers_over_a_pool(tmp_path):
    source = """
        import ctypes
        class Request:
            def __init__(self, slot): self.slot = slot
        class Scheduler:
            def __init__(self): self.pool, self.requests, self.waiting = big(8), [], []
        class Link:
            def __init__(self, previous): self.previous = previous
        class Config: pass
        SCHEDULER, CONFIG, CHAIN, LOG = Scheduler(), Config(), None, ""
        def step(number):
            global CHAIN, LOG
            for slot in range(40):
                SCHEDULER.requests.append(Request(SCHEDULER.pool))
                SCHEDULER.waiting.append(CONFIG)
                CHAIN = Link(CHAIN)
            LOG += "x" * 1000
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(Link(None)))
    """
    answer = grow(tmp_path, source)
    found = by_label(answer)
    assert len({step["devices"][0]["bytes"] for step in answer["steps"]}) == 1
    assert found["Scheduler.requests[*]"]["instances_per_step"] == 40
    assert found["Scheduler.requests[*]"]["fixes"][0]["sites"][0]["line"] == 14
    assert found["Scheduler.waiting[*]"]["instances_per_step"] == 40
    assert found["Link.previous"]["objects_per_step"] == 40
    assert found["__main__.LOG"]["object_bytes_per_step"] == 1000
    assert (found[""]["kind"], found[""]["references_per_step"]) == ("refcount", 1)
    assert len(leaks_in(answer)) == 5
    text = unpin("run", "--at", "step", sys.executable, tmp_path / "repro.py").stdout
    assert "Scheduler.requests +40 entries a step" in text


def test_names_that_are_made_at_each_step_are_one_leak(tmp_path):
    source = """
        def step(number): globals()[f"cache_{number}"] = big(2)
    """
    [leak] = [finding for finding in grow(tmp_path, source)["findings"] if not finding["minor"]]
    assert (leak["bytes"], leak["bytes_per_step"], leak["verdict"]) == (8 * MIB, 2 * MIB, "leak")
    assert labels(leak) == ["__main__.cache_1, cache_2, …"]
    assert (leak["fixes"][0]["frees_bytes"], leak["instances"]) == (8 * MIB, 4)
    assert "delete each" in leak["fixes"][0]["advice"]


def test_a_chain_is_a_leak_before_it_is_long(tmp_path):
    source = """
        class Link:
            def __init__(self, previous): self.previous, self.data = previous, big()
        CHAIN = None
        def step(number):
            global CHAIN
            CHAIN = Link(CHAIN)
    """
    [leak] = [f for f in grow(tmp_path, source)["findings"] if f["trend"] != "flat"]
    assert (labels(leak), leak["verdict"], leak["bytes_per_step"]) == (
        ["Link.previous"],
        "leak",
        MIB,
    )


def test_a_second_holder_that_comes_and_goes_changes_no_rate(tmp_path):
    source = """
        import functools
        KEPT = []
        class Metrics: pass
        @functools.lru_cache(maxsize=1)
        def metrics():
            one = Metrics()
            one.outputs = []
            return one
        TEXT = [""]
        def step(number):
            global best
            KEPT.append(big())
            best = KEPT[-1] if number in (1, 3) else None
            metrics().outputs.append(big(2))
            TEXT[0] += "x" * 1000
    """
    leaks = leaks_in(grow(tmp_path, source))
    assert [leak["bytes_per_step"] for leak in leaks] == [2 * MIB, MIB, 0]
    assert leaks[2]["object_bytes_per_step"] == 1000


ROUNDS = {
    "state = step(state)": "held",
    "state = step(**{'past': state})": "held",
    "state = state + step(bytearray()); print(len(state))": "leak",
    "outputs.append(step(bytearray())); print(sum(map(len, outputs)))": "leak",
    "step(bytearray()); log(outputs)": "leak",
    "step(bytearray()); attend(outputs)": "suspect",
}


@pytest.mark.parametrize("function", ["generate", "train"])
@pytest.mark.parametrize("each_round", ROUNDS)
def test_a_local_that_grows_is_a_leak_unless_the_steps_compute_from_it(
    tmp_path, function, each_round
):
    source = f"""
        def step(past): return past + big(2)
        def log(history): history.append(big(2)); print(len(history))
        def attend(keys): keys.append(big(2)); return b"".join(keys)[:1]
        def {function}():
            state, outputs = bytearray(), []
            for _ in range(4):
                {each_round}
        {function}()
    """
    first = run_repro(tmp_path, source, "--at", "step")["findings"][0]
    assert (first["verdict"], first["bytes_per_step"]) == (ROUNDS[each_round], 2 * MIB)


def test_every_python_tells_state_from_gathered_results(tmp_path, every_python):
    source = """
        def step(past): return past + big(2)
        def loop():
            state, joined = bytearray(), bytearray()
            for _ in range(4):
                joined = joined + big(3)
                print(len(joined))
                state = step(state)
        loop()
    """
    found = by_label(run_repro(tmp_path, source, "--at", "step", python=every_python))
    assert found["loop() local state"]["trend"] == "ends_with_call"
    assert found["loop() local joined"]["verdict"] == "leak"


@pytest.mark.slow
def test_the_kv_cache_of_a_generate_that_ends_is_not_a_leak(tmp_path):
    source = """
        import torch, transformers
        transformers.logging.set_verbosity_error()
        config = transformers.GPT2Config(n_layer=2, n_embd=256, n_head=4, vocab_size=100)
        model = transformers.GPT2LMHeadModel(config).eval()
        model.generate(torch.ones(32, 16, dtype=torch.long), min_new_tokens=3, max_new_tokens=3)
    """
    answer = run_repro(tmp_path, source, "--at", "model.forward", python=TORCHES["new"])
    assert [f for f in leaks_in(answer) if not f["minor"]] == []
    caches = [f for f in answer["findings"] if f["trend"] == "ends_with_call" and not f["minor"]]
    assert sum(f["bytes_per_step"] for f in caches) == 2 * 2 * 32 * 256 * 4


def test_diff_takes_files_and_a_live_process(tmp_path):
    with Script(tmp_path, "KEPT = []\ndef more(): KEPT.append(big(2))") as script:
        files = [tmp_path / f"{name}.unpin" for name in "abc"]
        for file in files:
            script.report("snapshot", "-o", file)
            script.ask("more()")
        live = script.report("diff", *files)
    for answer, held in ((live, 6), (report("diff", *files), 4), (report("diff", *files[1:]), 4)):
        [leak] = [f for f in leaks_in(answer) if not f["minor"]]
        assert (leak["bytes"], leak["bytes_per_step"]) == (held * MIB, 2 * MIB)
    assert "two snapshots" in report("diff", *files[1:])["warnings"][0]
    assert unpin("diff", *files, "--check").returncode == 1
    assert unpin("diff", files[0], files[0], "--check").returncode == 0


def watching(script, *options, cwd):
    command = [UNPIN, "watch", "--pid", str(script.pid), "--json", "--every", "0.05", *options]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=cwd)


GROWING = """
    import threading, time
    KEPT = []
    def fill():
        while True:
            KEPT.append(b"x" * (1 << 17))
            time.sleep(0.005)
    start = threading.Thread(target=fill, daemon=True).start
"""


def test_watch_reports_after_its_steps_or_at_ctrl_c(tmp_path):
    with Script(tmp_path, GROWING) as script:
        script.ask("start()")
        answer = script.report("watch", "--every", "0.1", "--steps", 3)
        assert len(answer["steps"]) == 4
        assert "__main__.KEPT[*]" in labels(leaks_in(answer)[0])
        with watching(script, "--save", "saved", cwd=tmp_path) as watcher:
            wait_until((tmp_path / "saved/step-0003.unpin").exists)
            watcher.send_signal(2)
            assert len(json.loads(watcher.stdout.read())["steps"]) >= 2
        assert script.ask("1 + 1") == 2


def test_watch_when_keeps_the_last_snapshots_of_a_process_that_is_killed(tmp_path):
    with Script(tmp_path, GROWING) as script:
        limit = int(script.status("VmRSS")) * 1024 + 8 * MIB
        folder = tmp_path / f"unpin-{script.pid}"
        with watching(
            script, "--when", f"resident>{limit}", "--keep", "2", cwd=tmp_path
        ) as watcher:
            wait_until(folder.exists)
            script.ask("start()")
            wait_until(lambda: any(f.name >= "step-0005" for f in folder.glob("step-*.unpin")))
            script.process.kill()
            answer = json.loads(watcher.stdout.read())
    assert watcher.returncode == 0
    assert answer["steps"][0]["devices"][0]["bytes"] > 4 * MIB
    assert [s["file"] for s in answer["steps"] if s["file"]] == sorted(
        str(file.relative_to(tmp_path)) for file in folder.iterdir()
    )
    assert len(report("diff", folder)["steps"]) == 2
    assert any("__main__.KEPT[*]" in labels(leak) for leak in leaks_in(answer))


def test_diff_is_the_same_on_any_number_of_threads_and_warns_only_of_what_it_shows(tmp_path):
    source = "KEPT, SHARED = [], big()\ndef step(): KEPT.append(big())\n"
    source += "".join(f"NAME{n} = SHARED\n" for n in range(40))
    files = [tmp_path / f"{step}.unpin" for step in range(3)]
    with Script(tmp_path, source) as script:
        for file in files:
            script.ask("step()")
            script.report("snapshot", "-o", file)
    one, many = (unpin("diff", *files, env={"UNPIN_THREADS": n}).stdout for n in "14")
    assert one == many
    assert "more holders than unpin followed" in one
    tensors = report("diff", *files, "--only", "tensors")
    assert [labels(finding) for finding in tensors["findings"]] == [["__main__.KEPT[*]"]]
    assert tensors["warnings"] == []
