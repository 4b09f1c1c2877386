"""`unpin lldb`, the manual page, and the completions in the real shells."""

import os
import re
import shutil

import pytest
from support import BUILD, LLDB, PLUGIN, UNPIN, assert_error, run, unpin

BATCH = ("--batch", "--no-lldbinit")


@pytest.fixture
def odd_prefix(tmp_path):
    prefix = tmp_path / 'it\'s "a" `b` $c \\'
    for file in (UNPIN, PLUGIN):
        copy = prefix / file.relative_to(BUILD)
        copy.parent.mkdir(parents=True)
        shutil.copy(file, copy)
    return prefix


def test_lldb_takes_its_own_arguments_and_gives_its_status(odd_prefix, leaking):
    check = ("-p", leaking.pid, "-o", "unpin leaks --check")
    done = run(odd_prefix / "bin/unpin", "lldb", *BATCH, *check)
    assert (done.returncode, "#1 LEAK  4.0 MiB" in done.stdout) == (1, True), done.stderr


def test_the_line_for_lldbinit_loads_the_plugin(odd_prefix, tmp_path):
    line = run(odd_prefix / "bin/unpin", "lldb", "--init").stdout
    assert len(line.splitlines()) == 1
    (tmp_path / ".lldbinit").write_text("settings set auto-confirm true")
    run("sh", "-c", '"$0" lldb --init >> .lldbinit', odd_prefix / "bin/unpin", cwd=tmp_path)
    home = {"HOME": str(tmp_path)}
    for command in ([LLDB], [odd_prefix / "bin/unpin", "lldb"]):
        done = run(*command, "--batch", "-o", "unpin help", env=home)
        assert (done.returncode, done.stderr, "Usage: unpin" in done.stdout) == (0, "", True)
        assert "Setting up" not in done.stdout


def test_pythonhome_reaches_the_program_and_not_lldb(tmp_path):
    commands = ["script print(6 * 7)", "settings set target.disable-aslr false", "run"]
    options = [word for command in commands for word in ("-o", command)]
    program = ("--", shutil.which("printenv"), "PYTHONHOME")
    done = unpin("lldb", *BATCH, *options, *program, env={"PYTHONHOME": "/no where"})
    assert {"42", "/no where"} <= set(done.stdout.splitlines()), done.stderr


def test_lldb_says_what_is_missing(tmp_path):
    assert_error(unpin("lldb", env={"PATH": str(tmp_path)}), "apt install lldb")
    assert_error(unpin("lldb", "--init", "-p", "1"), "no other argument")
    assert_error(run(shutil.copy(UNPIN, tmp_path), "lldb"), "libunpin_lldb.so", "liblldb")
    assert unpin("lldb", "--help").stdout == unpin("help", "lldb").stdout


@pytest.fixture(scope="module")
def declared():
    """Each verb with its long options, from the help."""
    verbs = re.findall(r"^  (\S+) ", unpin("help").stdout, re.MULTILINE)
    assert {"leaks", "lldb", "help"} <= set(verbs)
    pages = {verb: unpin("help", verb).stdout for verb in verbs}
    return {
        verb: set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", page, re.MULTILINE)) - {"--help"}
        for verb, page in pages.items()
    }


def test_the_manual_page_is_valid_and_has_every_option(declared):
    page = BUILD / "share/man/man1/unpin.1"
    complaints = run("mandoc", "-Tlint", "-Wwarning", page).stdout.splitlines()
    # A date would make builds differ.
    assert [line for line in complaints if "missing date" not in line] == []
    text = re.sub(".\b", "", run("mandoc", "-Tascii", "-Owidth=200", page).stdout)
    sections = dict(re.findall(r"^   unpin (\S+)(.*?)(?=^ {0,3}\S)", text, re.M | re.S))
    assert sections.keys() == declared.keys()
    for verb, options in declared.items():
        assert set(re.findall(r"^ {7}(?:-\w, )?(--[\w-]+)", sections[verb], re.M)) >= options
    assert_error(unpin("manual", "leaks"), "no argument")


# Each prints what Tab offers for every line in its arguments, and a full stop after each.
ASK_BASH = """
    source <(unpin completion bash)
    for line; do
      read -ra COMP_WORDS <<<"${line}x"
      COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMPREPLY=()
      COMP_WORDS[-1]=${COMP_WORDS[-1]%x}
      _unpin unpin "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
      printf '%s\\n' "${COMPREPLY[@]}" .
    done
"""
ASK_FISH = "unpin completion fish | source; for line in $argv; complete -C $line; echo .; end"
ASK_ZSH = r"""
    zmodload zsh/zpty
    zpty shell zsh -f
    zpty -w shell 'autoload compinit; compinit -uD; source <(unpin completion zsh)'
    zpty -w shell 'offer() { _main_complete; compstate[insert]=all }'
    zpty -w shell 'zle -C offer complete-word offer; bindkey "^I" offer'
    zpty -w shell 'keep() { print -rl -- ${${=BUFFER}[skip,-1]} . >>$OFFERS; BUFFER=; print O""K }'
    zpty -w shell 'zle -N keep; bindkey "^B" keep'
    for line; do
      zpty -w shell "skip=$((${#line//[^ ]} + 1))"
      zpty -wn shell "$line"$'\t\C-B'
      zpty -r shell screen '*OK*'
    done
    zpty -d shell
    cat $OFFERS
"""
SHELLS = {
    "bash": ["bash", "-c", ASK_BASH, "bash"],
    "fish": ["fish", "--no-config", "-c", ASK_FISH, "--"],
    "zsh": ["zsh", "-fc", ASK_ZSH, "zsh"],
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_offers_verbs_options_and_values(shell, declared, tmp_path):
    work = tmp_path / "work"
    (work / "saved").mkdir(parents=True)
    (work / "step.unpin").touch()
    exactly = {
        "unpin wh": {"why", "what-if"},
        "unpin leaks s": {"saved", "step.unpin"},
        "unpin run --save s": {"saved"},
        "unpin run --only ": {"objects", "tensors", "cycles"},
        "unpin export --format sv": {"svg"},
        "unpin completion ": {"bash", "zsh", "fish"},
        "unpin help doc": {"doctor"},
        "unpin tensors --limit ": set(),
        "unpin run --at f -- python3 st": {"step.unpin"},
    }
    at_least = {
        "unpin ": set(declared),
        "unpin leaks --pid ": {str(os.getpid())} if shell != "zsh" else set(),
        "unpin run -- printe": {"printenv"},
        **{f"unpin {verb} --": options for verb, options in declared.items() if verb != "help"},
    }
    environment = {
        "PATH": f"{UNPIN.parent}:/usr/bin:/bin",
        "HOME": str(tmp_path),
        "OFFERS": str(tmp_path / "offers"),
    }
    done = run(*SHELLS[shell], *exactly, *at_least, cwd=work, env=environment)
    assert done.stderr == ""
    answers = [
        {row.split("\t")[0].rstrip("/=") for row in rows.splitlines() if row}
        for rows in re.split(r"^\.\n", done.stdout, flags=re.MULTILINE)[:-1]
    ]
    offers = dict(zip([*exactly, *at_least], answers, strict=True))
    assert {line: offers[line] for line in exactly} == exactly
    assert {line: offers[line] & words for line, words in at_least.items()} == at_least


def test_completion_names_the_shells():
    assert_error(unpin("completion"), "bash, zsh or fish")
    assert_error(unpin("completion", "csh"), "'csh'")
