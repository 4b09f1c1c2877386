"""Captures a busy training loop at random moments, and kills some captures part-way."""

import argparse
import json
import os
import random
import select
import subprocess
import sys
import time
from pathlib import Path

TIMEOUT = 300
KILL_EVERY = 5
# The loop's own writes copy some of the pages that it shares. Copying them all would add nearly 1.
MOST_GROWTH = 0.4


def answer_of(loop):
    assert select.select([loop.stdout], [], [], TIMEOUT)[0], "the loop hangs"
    line = loop.stdout.readline()
    assert line, "the loop died"
    return line


def digests_of(loop):
    print(file=loop.stdin, flush=True)
    return json.loads(answer_of(loop))


def is_traced(loop):
    return "TracerPid:\t0\n" not in Path(f"/proc/{loop.pid}/status").read_text()


def anonymous_share(pid):
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss_Anon:")[1].split()[0]) << 10


def kill_part_way(command, loop, delay):
    """Returns whether unpin held the loop at that moment."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as unpin:
        while not is_traced(loop) and unpin.poll() is None:
            time.sleep(0.001)
        time.sleep(delay)
        was_held = is_traced(loop)
        unpin.kill()
    digests_of(loop)
    return was_held


def soak(unpin, python, captures, seed, progress=None):
    chance = random.Random(seed)
    tally = {"captures": 0, "kills": 0, "kills_while_held": 0, "warned": 0, "false_leaks": []}
    with subprocess.Popen(
        [python, Path(__file__).with_name("training_loop.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, "OMP_WAIT_POLICY": "passive"},
    ) as loop:
        try:
            _, undisturbed, worker = answer_of(loop).split()
            family = (loop.pid, worker)
            share_before = sum(map(anonymous_share, family))
            command = [unpin, "leaks", "--json", "--min-bytes", "1", "--pid", str(loop.pid)]
            for number in range(captures):
                time.sleep(chance.uniform(0, 0.05))
                done = subprocess.run(command, stdout=subprocess.PIPE, timeout=TIMEOUT, check=True)
                report = json.loads(done.stdout)
                assert report["devices"][0]["buffers"] > 0, "no tensor was seen"
                tally["captures"] += 1
                tally["warned"] += bool(report["warnings"])
                tally["false_leaks"] += [
                    f for f in report["findings"] if f["verdict"] == "leak" and f["bytes"]
                ]
                if number % KILL_EVERY == 0:
                    tally["kills"] += 1
                    tally["kills_while_held"] += kill_part_way(
                        command, loop, chance.expovariate(1 / 0.05)
                    )
                if progress:
                    progress(tally)
            digests = digests_of(loop)
            tally["family_growth"] = sum(map(anonymous_share, family)) / share_before - 1
        finally:
            loop.kill()
    tally["same_results"] = digests.pop(undisturbed, 0)
    tally["other_results"] = sum(digests.values())
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("unpin")
    parser.add_argument("python", help="an interpreter that has torch and NumPy")
    parser.add_argument("--captures", type=int, default=500)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    options = parser.parse_args()
    shown = 0

    def progress(tally):
        nonlocal shown
        for finding in tally["false_leaks"][shown:]:
            print("false leak:", json.dumps(finding), flush=True)
        shown = len(tally["false_leaks"])
        if tally["captures"] % 25 == 0:
            print(tally["captures"], "captures", flush=True)

    print("seed", options.seed, flush=True)
    tally = soak(options.unpin, options.python, options.captures, options.seed, progress)
    print(json.dumps({**tally, "false_leaks": shown}))
    return 1 if shown or tally["other_results"] or tally["family_growth"] > MOST_GROWTH else 0


if __name__ == "__main__":
    sys.exit(main())
