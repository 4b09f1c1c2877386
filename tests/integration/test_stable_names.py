"""Signatures and labels stay the same from run to run, and old suppressions keep working."""

import unicodedata

from support import MIB, Script, labels, leaks_in, unpin

CYCLE = """
    class {0}: pass
    it = {0}(); it.data = big(2); setattr(it, {1}, it); del it
"""


def check(script, folder, entry):
    (folder / "accepted.toml").write_text(f'[[suppress]]\n{entry}\nreason = "Accepted."\n')
    return unpin(
        "leaks", "--pid", script.pid, "--check", "--suppressions", folder / "accepted.toml"
    )


def test_an_id_in_a_name_does_not_change_the_signature(tmp_path):
    signatures = set()
    for name in ('f"hook_{id(it)}"', '"hook_140000000000016"', '"hook_" + hex(id(it))'):
        with Script(tmp_path, CYCLE.format("Model", name)) as script:
            signatures.add(leaks_in(script.report())[0]["signature"])
    assert len(signatures) == 1


def test_names_that_differ_by_an_id_are_one_finding(tmp_path):
    source = """
    class Model: pass
    for _ in range(3):
        it = Model(); it.data = big(2); setattr(it, f"hook_{id(it)}", it)
    del it
    """
    with Script(tmp_path, source) as script:
        [leak] = leaks_in(script.report())
    assert (labels(leak), leak["bytes"]) == (["Model.hook_<id>"], 6 * MIB)


def test_the_signature_that_hashed_an_id_still_suppresses(tmp_path):
    with Script(tmp_path, CYCLE.format("Model", '"hook_140000000000016"')) as script:
        now = leaks_in(script.report())[0]["signature"]
        done = check(script, tmp_path, 'signature = "51ad8a4b"')
    assert done.returncode == 0
    assert f'Write signature = "{now}"' in done.stdout


def test_the_edge_that_part_of_a_name_once_chose_still_suppresses(tmp_path):
    source = """
    class Left: pass
    class Right: pass
    left, right = Left(), Right()
    left.data, left.root_cause, right.peer = big(2), right, left
    del left, right
    """
    with Script(tmp_path, source) as script:
        assert labels(leaks_in(script.report())[0]) == ["Right.peer"]
        for entry in ('edge = "Left.root_cause"', 'signature = "1090e6e6"'):
            done = check(script, tmp_path, entry)
            assert (done.returncode, "as an earlier unpin did" in done.stdout) == (0, True)


def test_an_accent_matches_however_it_was_saved(tmp_path):
    with Script(tmp_path, CYCLE.format("Modèle", '"me"')) as script:
        for form in ("NFC", "NFD"):
            entry = unicodedata.normalize(form, 'edge = "Modèle.me"')
            assert check(script, tmp_path, entry).returncode == 0


def test_invisible_characters_are_shown_and_keep_their_signature(tmp_path):
    name = "a\u200f1-2\u061c\u200b\U000e0041"
    with Script(tmp_path, CYCLE.format("Model", ascii(name))) as script:
        [leak] = leaks_in(script.report())
        assert check(script, tmp_path, f'edge = "Model.{name}"').returncode == 0
    assert labels(leak) == [r"Model.a\u200f1-2\u061c\u200b\U000e0041"]
    assert leak["signature"] == "e3d46f15"
