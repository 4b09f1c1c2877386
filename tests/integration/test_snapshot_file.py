import resource
import stat
import struct

from support import (
    MIB,
    ROOT,
    UNPIN,
    Script,
    assert_error,
    faulty_reads,
    labels,
    report,
    run,
    unpin,
    unshare,
)

SAMPLE = ROOT / "tests/data/version-1.unpin"


def sections(path):
    """Reads a file by docs/file-format.md alone."""
    data = path.read_bytes()
    magic, version, count, size = struct.unpack_from("<8sIIQ", data)
    assert (magic, version, size) == (b"\x89UNPIN\r\n", 2, len(data))
    offset, found = 24, {}
    for _ in range(count):
        name, record_size, _, records, packed = struct.unpack_from("<16sIIQQ", data, offset)
        frame = path.with_suffix(".zst")
        frame.write_bytes(data[offset + 40 : offset + 40 + packed])
        assert run("zstd", "-dqf", frame).returncode == 0
        found[name.rstrip(b"\0").decode()] = contents = frame.with_suffix("").read_bytes()
        assert len(contents) == record_size * records
        offset += 40 + packed
    assert offset + 8 == size
    return found


def test_the_sample_of_a_real_process_still_opens_whole():
    """TWO_LEAKS under Python 3.11, read from standard input."""
    found = report("leaks", SAMPLE)
    assert [(f["kind"], f["bytes"], sorted(labels(f))) for f in found["findings"]] == [
        ("cycle", 4 * MIB, ["retry captures retry"]),
        ("retained", 3 * MIB, ["__main__.BY_ID[*]", "__main__.OPEN[*]"]),
    ]
    assert found["findings"][0]["fixes"][0]["sites"] == [
        {"file": "<stdin>", "line": n} for n in (13, 12)
    ]
    assert (found["process"]["python"], found["process"]["objects"]) == ("3.11.2", 13919)


def test_the_sample_with_leaked_counts_still_opens_whole():
    """Three lists, each with a bytearray, that were passed to Py_IncRef."""
    found = report("leaks", SAMPLE.with_stem("version-2"))
    assert [(f["kind"], f["bytes"], f["instances"]) for f in found["findings"]] == [
        ("refcount", 3 * MIB, 3)
    ]
    assert found["explained"]["inferred_references"] > 0


def test_the_sample_with_tensors_still_opens_whole():
    """A synthetic heap, with the sections that the other sample leaves empty."""
    buffers = report("tensors", SAMPLE.with_stem("version-1-tensors"))["buffers"]
    assert [(b["device"], b["bytes"], b["dtype"], b["shape"], b["owner"]) for b in buffers] == [
        ("cuda:1", 4 * MIB, "float32", [1 << 20], "<function walk.<locals>.visit> captures batch"),
        ("cpu", 2 * MIB, "float32", [1 << 19], "__main__.PLANS[<Layer>].layer.weight"),
        ("cpu", MIB, "float32", [16], "__main__.ROWS['first']"),
    ]


def test_it_holds_names_and_keys_but_no_values(tmp_path):
    source = """
    class Account:
        def __init__(self):
            self.password = "SECRET" + " attribute"
            self.by_name = {"a" + "-key": big(), "plain": "SECRET value"}
            self.words = ["SECRET item", {"SECRET element"}, ValueError("SECRET message")]
            self.by_name["a-key"][:14] = b"SECRET payload"
            self.vocabulary = {"SECRET word": 1}
    ACCOUNT = Account()
    """
    with Script(tmp_path, source) as script:
        script.report("snapshot", "-o", tmp_path / "x.unpin")
    found = sections(tmp_path / "x.unpin")
    assert b"password" in found["string.bytes"]
    assert b"a-key" in found["string.bytes"]
    assert not any(b"SECRET" in contents for contents in found.values())
    assert (tmp_path / "x.unpin").stat().st_size < MIB


def test_it_is_private_even_when_it_replaces_a_public_file(leaking, tmp_path):
    path = tmp_path / "x.unpin"
    path.touch(mode=0o644)
    assert unpin("snapshot", "--pid", leaking.pid, "-o", path, umask=0).returncode == 0
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_failed_write_leaves_the_old_file_and_nothing_else(leaking, tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    (folder / "x.unpin").write_text("before")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    done = unpin(
        "snapshot", "--pid", leaking.pid, "-o", folder / "x.unpin", preexec_fn=limit_file_size
    )
    assert_error(done, "Cannot write", "space")
    assert [(file.name, file.read_text()) for file in folder.iterdir()] == [("x.unpin", "before")]


def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path):
    commands = """
    mount -t tmpfs -o size=16k tmpfs "$1" && cd "$1" && echo before > x.unpin || exit
    "$2" snapshot "$3" -o x.unpin; echo "status $?"; ls -A; cat x.unpin
    """
    done = run(*unshare("--mount"), "sh", "-c", commands, "sh", tmp_path, UNPIN, SAMPLE)
    assert done.stdout.splitlines() == ["status 2", "x.unpin", "before"]
    assert "No space left" in done.stderr


def test_being_killed_while_writing_leaves_no_file(tmp_path):
    done = unpin("snapshot", SAMPLE, "-o", tmp_path / "x.unpin", env=faulty_reads("die"))
    assert done.returncode == -9
    assert list(tmp_path.iterdir()) == []
