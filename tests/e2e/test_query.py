"""query, the views, and their page in the manual."""

import json
import re
import shutil
from pathlib import Path

import pytest
from harness import MEMTALLY, ROOT, build, folded, output, record, run

FIXTURE = ROOT / "tests/fixtures/format-1.db"
PAGE = ROOT / "docs/reference/capture.md"


def query(sql, capture="run.db"):
    return json.loads(output(MEMTALLY, "query", capture, sql, "--json"))


def test_the_views_agree_with_the_other_outputs():
    process = record(build(ROOT / "tests/programs/awkward/api_basic.c"))
    figures = ["allocations", "allocated_bytes", "peak_bytes", "leaked_bytes"]
    expected = {figure: process[figure] for figure in figures}
    assert query(f"SELECT {', '.join(figures)} FROM processes") == [expected]
    assert query(f"SELECT {', '.join(f'sum({f}) AS {f}' for f in figures)} FROM stacks") == [expected]
    assert query(f"SELECT {', '.join(process['rss'])} FROM rss WHERE is_peak") == [process["rss"]]
    lines = query("SELECT stack || ' ' || sum(allocations) AS line FROM stacks GROUP BY stack")
    assert {row["line"] for row in lines} == set(folded("allocations").splitlines())


def test_every_recipe_gives_rows():
    recipes = re.findall(r"```sql\n(.*?)```", PAGE.read_text(), re.S)
    assert len(recipes) >= 10
    for recipe in recipes:
        assert query(recipe, FIXTURE), recipe


def test_every_view_and_column_is_documented():
    record("true")
    rows = dict(re.findall(r"^\| `(\w+)` \|(.*)$", PAGE.read_text(), re.M))
    columns = query(
        "SELECT v.name AS view, c.name FROM sqlite_master v, pragma_table_info(v.name) c"
        " WHERE v.type = 'view'"
    )
    assert {column["view"] for column in columns} == set(rows)
    missing = [column for column in columns if f"`{column['name']}`" not in rows[column["view"]]]
    assert [column for column in missing if column["name"] not in ("process", "stack_id")] == []


def test_rows_are_separated_by_tabs_in_a_pipe():
    sql = "SELECT 6 * 7 AS n, 'a' || char(9) || 'b' AS text, NULL AS none, 0.5 AS half;"
    assert output(MEMTALLY, "query", FIXTURE, sql) == "n\ttext\tnone\thalf\n42\ta\\tb\t\t0.5\n"
    assert query(sql, FIXTURE) == [{"n": 42, "text": "a\tb", "none": None, "half": 0.5}]
    assert query("SELECT 1 WHERE 0", FIXTURE) == []


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("DELETE FROM raw_step", "read-only"),
        ("DELETE FROM steps", "read-only"),
        ("VACUUM INTO 'copy.db'", "read-only"),
        ("ATTACH 'other.db' AS other", "read-only"),
        ("PRAGMA user_version = 7", "read-only"),
        ("SELECT 1; DROP VIEW steps", "several statements"),
        ("", "empty"),
        ("SELECT * FROM stack", "the views are run, processes"),
        ("SELECT size FROM stacks", "no such column: size"),
        ("SELEC 1", "syntax error"),
    ],
)
def test_only_reading_is_allowed(sql, words):
    capture = Path(shutil.copy(FIXTURE, "run.db"))
    status, out, err = run(MEMTALLY, "query", capture, sql)
    assert (status, out, err.count("\n")) == (2, "", 1) and words in err
    assert list(Path().iterdir()) == [capture] and capture.read_bytes() == FIXTURE.read_bytes()
