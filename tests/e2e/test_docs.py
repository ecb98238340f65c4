"""The manual's links lead somewhere, its command lines are valid, and its guides print what they show.

A `console` block is a transcript. Each `$ command` in it is run, in the order of the page, as if from the
repository's root. It must succeed, unless `$ echo $?` follows it and shows another status. The lines under it
must appear in its output, in order, though their figures and spacing may differ. `...` stands for any text.
"""

import functools
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from e2e.test_cgroup import small_cgroup  # noqa: F401
from harness import BUILD, MEMTALLY, ROOT, output, run
from python_programs import PYTHON, require

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)

# The pages whose transcripts this file runs, and those that tests/frameworks/test_docs.py runs.
PLAIN_GUIDES = [
    "getting-started.md",
    "guides/growing-memory.md",
    "guides/rss-above-tensors.md",
    "guides/ci-budget.md",
    "guides/python.md",
    "guides/running-service.md",
    "guides/notebooks.md",
]
PYTEST_GUIDE = "guides/pytest.md"
LIMITED_GUIDE = "guides/killed-job.md"
FRAMEWORK_GUIDES = [
    "guides/pytorch.md",
    "guides/llama-cpp.md",
    "guides/devices.md",
    "guides/what-will-fit.md",
    "guides/clusters.md",
]

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


class Step(NamedTuple):
    command: str
    shown: list[str]
    status: int = 0


def transcript(page):
    steps = []
    for language, block in FENCED.findall(page.read_text()):
        if language != "console":
            continue
        for entry in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.M)[1:]:
            command, *shown = entry.splitlines()
            if command == "echo $?":
                steps[-1] = steps[-1]._replace(status=int(shown[0]))
            else:
                steps.append(Step(command, shown))
    return steps


def without_figures(text):
    """Drops what differs between runs. The line in `train.py:19` and the shape in `f32[4,128]` stay."""
    figure = r"[-+<~]?\d[\d,.]*(?: ?(?:[KMGT]iB|B|[nµm]?s)\b|%)?"
    kept = r"\w+\[[\d,]*\]|[\w.]+:\d+|[A-Za-z_]\w*"
    text = re.sub(rf"({kept})|{figure}", lambda match: match[1] or "#", text)
    return " ".join(re.sub("[█-▏]", "", text).split())


def follow(guide, launcher=(), folders=(), **env):
    """Runs a guide's transcript, in a folder that has the repository's programs.

    `python3` is the one beside ML_PYTHON, and `folders` are searched for commands too.
    """
    for folder in ("examples", "tests"):
        Path(folder).symlink_to(ROOT / folder)
    path = [MEMTALLY.parent, Path(shutil.which(PYTHON)).parent, *folders, os.environ["PATH"]]
    env["PATH"] = os.pathsep.join(map(str, path))
    env["PYTHONPATH"] = str(BUILD / "python")

    steps = transcript(DOCS / guide)
    assert steps
    for command, shown, status in steps:
        result = run(*launcher, "bash", "-o", "pipefail", "-c", f"exec 2>&1; {command}", **env)
        said = f"$ {command}\n{result.out}"
        print(said, end="")  # With -s, this gives the text with which to bring a page up to date.
        assert result.status == status, said
        rest = without_figures(result.out)
        for piece in filter(None, (without_figures(part) for line in shown for part in line.split("..."))):
            assert piece in rest, said
            rest = rest.partition(piece)[2]


@pytest.mark.parametrize("guide", PLAIN_GUIDES)
def test_a_guide_prints_what_it_shows(guide):
    require("numpy")
    follow(guide)


def test_the_guide_to_a_killed_job_prints_what_it_shows(small_cgroup):  # noqa: F811
    require("numpy")
    follow(LIMITED_GUIDE, ["sh", "-c", f'echo $$ >{small_cgroup}/cgroup.procs && exec "$@"', "sh"])


def test_the_guide_to_pytest_prints_what_it_shows():
    # The variables stand in for the entry point, and keep this project's own settings out.
    settings = {
        "PYTEST_PLUGINS": "memtally.pytest_plugin",
        "PYTEST_ADDOPTS": "-c /dev/null -p no:cacheprovider",
    }
    follow(PYTEST_GUIDE, folders=[Path(sys.executable).parent], TMPDIR=str(Path.cwd()), **settings)


def test_every_transcript_is_run():
    guides = {DOCS / guide for guide in [*PLAIN_GUIDES, PYTEST_GUIDE, LIMITED_GUIDE, *FRAMEWORK_GUIDES]}
    assert {page for page in PAGES if transcript(page)} == guides


@functools.cache
def flags_of(command):
    text = output(MEMTALLY, command, "--help").split("Examples:")[0]
    return {flag for pair in re.findall(r"^  (?:(-\w), )?(--[\w-]+)", text, re.M) for flag in pair if flag}


def command_lines(page):
    """What follows the word memtally in shell blocks, in the commands of transcripts, and in inline code."""
    text = page.read_text()
    lines = [step.command for step in transcript(page)]
    for language, block in FENCED.findall(text):
        if language == "sh":
            lines += [re.sub(r"(^|\s)#.*", "", line) for line in block.replace("\\\n", "").splitlines()]
    lines += re.findall(r"`([^`]+)`", FENCED.sub("", text))
    call = r"(?:^|[\s(/])(?<!-m )(?<!--libs )memtally\s+([a-z-][^|;&)]*)"
    return [rest for line in lines for rest in re.findall(call, re.sub(r"\"[^\"]*\"|'[^']*'", "TEXT", line))]


@every_page
def test_command_lines_use_commands_and_flags_that_exist(page):
    commands = re.findall(r"^  (\w+)  ", output(MEMTALLY, "--help").split("Examples:")[0], re.M)
    for line in command_lines(page):
        command, *words = shlex.split(line.split(" -- ")[0])
        if command not in ("help", "--help", "--version"):
            assert command in commands, line
            flags = {flag for word in words for flag in re.findall(r"^\[?(--?[a-z][\w-]*)", word)}
            assert flags <= flags_of(command), line


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link, as the file that it names and its anchor."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@every_page
def test_links_lead_somewhere(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    indexes = [DOCS / "README.md", DOCS / "library/README.md"]
    listed = {target for index in indexes for target, _ in links(index)}
    assert set(DOCS.rglob("*.md")) - listed <= {indexes[0]}
