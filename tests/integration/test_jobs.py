"""Real frameworks under `unpin run`, with no option that names a function."""

import re
import signal
import socket
import subprocess

import pytest
from support import JOBS, ROOT, TIMEOUT, UNPIN, unpin, wait_until


@pytest.fixture(params=[True, False], ids=["leaking", "healthy"])
def leaks(request):
    return request.param


class Job:
    """A copy of a program, which is healthy once `healthy` stands in the place of `leaking`."""

    def __init__(self, folder, leaks, path, leaking, healthy):
        source = (ROOT / path).read_text()
        self.path = folder / (ROOT / path).name
        self.path.write_text(source if leaks else source.replace(leaking, healthy))
        line = source[: source.index(leaking)].count("\n") + 1
        self.site, self.leaks = f"{self.path.name}:{line}", leaks

    def check(self, done, step, holder):
        """Returns the report's first screen."""
        assert f"unpin: A step is {step}." in done.stderr
        assert done.returncode == (1 if self.leaks else 0), done.stdout + done.stderr
        report = (self.path.parent / "report.txt").read_text()
        screen = "\n".join(report.splitlines()[:24])
        if self.leaks:
            first = screen[re.search(r"#\d+ [A-Z]+", screen).start() :]
            assert first.startswith("#1 LEAK"), report
            assert holder in first and self.site in first, report
        else:
            assert "No leak" in screen and "Undecided" not in report, report
            assert len(report.splitlines()) <= 10, report
        return report


RUN = ["run", "--check", "-o", "report.txt", "--"]


@pytest.mark.parametrize("leaks", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_transformers_trainer(tmp_path, leaks):
    path = "resources/examples/fine_tune.py"
    job = Job(tmp_path, leaks, path, "append(confidence)", "append(confidence.item())")
    done = unpin(*RUN, JOBS, job.path, cwd=tmp_path)
    job.check(done, "each step of the optimizer", "LoggingTrainer.confidences")


@pytest.mark.slow
def test_lightning_with_workers(tmp_path, leaks):
    job = Job(tmp_path, leaks, "tests/jobs/lightning_workers.py", "self.decoded[index] = image", "")
    done = unpin(*RUN, JOBS, job.path, cwd=tmp_path)
    report = job.check(done, "each step of the optimizer", "Images.decoded")
    assert re.search("In worker .* likewise in worker" if leaks else "No leak in workers", report)


@pytest.mark.slow
def test_two_ranks_under_torchrun(tmp_path, leaks):
    job = Job(tmp_path, leaks, "tests/jobs/two_ranks.py", "SAMPLES.append(batch)", "pass")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [JOBS, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    torchrun += ["--master-addr", "127.0.0.1", "--master-port", port]
    options = ["--steps", 3] if leaks else []
    command = ["run", *options, *RUN[1:], *torchrun, job.path]
    done = unpin(*command, cwd=tmp_path, env={"GLOO_SOCKET_IFNAME": "lo"})
    report = job.check(done, "each step of the optimizer", "__main__.SAMPLES")
    assert "Traceback" not in done.stderr
    assert report.startswith("In rank 1:") == leaks
    assert f"No leak in rank {0 if leaks else 1}." in report


def test_fastapi_server(tmp_path, leaks):
    job = Job(tmp_path, leaks, "tests/jobs/server.py", "RECENT[key] = features", "")
    command = [UNPIN, *RUN, JOBS, job.path]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as running:
        wait_until(lambda: get(tmp_path, 0) or running.poll() is not None)
        assert all(get(tmp_path, key) for key in range(1, 12))
        running.send_signal(signal.SIGINT)
        errors = running.communicate(timeout=TIMEOUT)[1]
    done = subprocess.CompletedProcess(command, running.returncode, "", errors)
    job.check(done, "each request that FastAPI or Starlette serves", "__main__.RECENT")


def get(folder, key):
    with socket.socket(socket.AF_UNIX) as client:
        if client.connect_ex(str(folder / "api")) != 0:
            return False
        client.sendall(b"GET /embed/%d HTTP/1.0\r\n\r\n" % key)
        return b" 200 " in client.makefile("rb").read()
