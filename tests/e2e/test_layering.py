"""A folder includes only what docs/architecture.md allows it to."""

import re

from harness import ROOT


def test_includes_follow_the_table():
    table = re.findall(r"^\| `src/(\w+)/` \|.*\|(.*)\|$", (ROOT / "docs/architecture.md").read_text(), re.M)
    uses = {folder: set(re.findall(r"\w+", allowed)) for folder, allowed in table}
    assert set(uses) == {folder.name for folder in (ROOT / "src").iterdir()}

    wrong = []
    for source in [*ROOT.glob("src/**/*.[ch]pp"), *ROOT.glob("include/memtally/*")]:
        top, folder = source.relative_to(ROOT).parts[:2]
        allowed = {folder, *uses[folder]} if top == "src" else {"memtally"}
        # The public headers declare the clock and the errors, which are in base.
        allowed |= {"memtally"} if "base" in allowed else set()
        included = set(re.findall(r'^#\s*include [<"](\w+)/', source.read_text(), re.M))
        wrong += [f"{source} includes {name}/" for name in (included & {"memtally", *uses}) - allowed]
    assert wrong == []
