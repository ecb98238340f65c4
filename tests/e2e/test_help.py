"""Help, wrong calls, completion, and the command reference."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from harness import MEMTALLY, ROOT, output, run


def commands():
    return re.findall(r"^  (\w+)  ", output(MEMTALLY, "--help").split("Examples:")[0], re.M)


def options(command):
    text = output(MEMTALLY, command, "--help").split("Examples:")[0]
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.M))


def test_every_command_has_help_with_examples_that_use_its_options():
    assert {"run", "report", "export", "diff", "check", "query", "completion"} <= set(commands())
    for command in commands():
        text = output(MEMTALLY, command, "--help")
        assert text == output(MEMTALLY, "help", command) == output(MEMTALLY, command, "-h")
        assert max(map(len, text.splitlines())) <= 100
        examples = re.findall(rf"memtally {command} (.*)", text.split("Examples:")[1])
        assert examples, command
        for example in examples:
            assert set(re.findall(r"--[\w-]+", example.split("-- ")[0])) <= options(command), example


def test_the_reference_has_every_command_and_option():
    sections = re.split(r"^## ", (ROOT / "docs/reference/commands.md").read_text(), flags=re.M)
    by_title = {section.split("\n")[0]: section for section in sections}
    shared = set(re.findall(r"--[\w-]+", by_title["Shared options"])) | {"--help"}
    for command in commands():
        assert options(command) <= shared | set(re.findall(r"--[\w-]+", by_title[command])), command


def test_version():
    assert re.fullmatch(r"memtally \d+\.\d+\.\d+\n", output(MEMTALLY, "--version"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("reprot a.db", "'reprot' is not a command"),
        ("python train.py", "memtally run -- python"),
        ("report", "FILE is required"),
        ("report a.db --jsno", "--jsno"),
        ("report a.db --rows many", "'many' is not a whole number"),
        ("report a.db --frames 0", "1 or more"),
        ("report a.db --json --html a.html", "do not go together"),
        ("report a.db --suppressions nowhere", "cannot read nowhere"),
        ("report a.db --html a.html --frames 5", "--frames does not apply to --html"),
        ("diff a.db b.db --json --rows 5", "lists every change"),
        ("diff a.db", "NEW is required"),
        ("diff a.db b.db c.db", "'c.db' is one argument too many"),
        ("diff a.db b.db --metric heap", "choose from allocations, allocated, peak"),
        ("check a.db", "nothing to check"),
        ("check a.db --max-peak", "--max-peak"),
        ("check a.db --max-peak ten", "'ten' is not a size"),
        ("check a.db --max-peak 1,5G", "'1,5G' is not a size"),
        ("check a.db --max-peak 2 GiB", "'2GiB'"),
        ("check a.db --max-peak 1G --tolerance 5%", "add --baseline"),
        ("check a.db --baseline b.db --tolerance 0.05", "write it like 5%"),
        ("completion csh", "choose from bash"),
    ],
)
def test_a_wrong_call_gets_one_line(line, words):
    status, out, err = run(MEMTALLY, *line.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("re", "report"),
        ("help che", "check"),
        ("report run.db --js", "--json"),
        ("check run.db --max-p", "--max-peak --max-pss"),
        ("diff a b --metric alloc", "allocations allocated"),
        ("diff a b -m le", "leaked"),
        ("diff a b --metric = le", "leaked"),
        ("export run.db --format fo", "folded"),
        ("completion z", "zsh"),
        ("run --sa", "--sample"),
        ("run -- sha256s", "sha256sum"),
        # With no answer, bash completes the names of files.
        ("run -- ls --fo", ""),
        ("report ru", ""),
    ],
)
def test_completion_in_bash(line, expected):
    Path("completion").write_text(output(MEMTALLY, "completion", "bash"))
    script = f"""source ./completion
        COMP_WORDS=(memtally {shlex.join(line.split())}); COMP_CWORD={len(line.split())}
        read -ra words < <(complete -p memtally); "${{words[-2]}}"; printf '%s\\n' "${{COMPREPLY[@]}}" """
    assert set(output("bash", "-euc", script).split()) == set(expected.split())


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        (
            "zsh",
            "autoload -Uz compinit; compinit -u -D; source ./completion;"
            " COMP_WORDS=(memtally diff -m le); COMP_CWORD=3; compgen -F _memtally",
        ),
        ("fish", "source ./completion; complete -C 'memtally diff -m le'"),
    ],
    ids=["zsh", "fish"],
)
def test_completion_in_other_shells(shell, script, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    Path("completion").write_text(output(MEMTALLY, "completion", shell))
    status, out, err = run(shell, "-c", script, HOME=str(tmp_path))
    assert (status, err) == (0, "") and "leaked" in out.split()
