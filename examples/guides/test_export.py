"""Two tests with the same memory budget. The first breaks it."""

import pytest


def rows():
    return (b"x" * 1000 + b"%d" % number for number in range(40_000))


@pytest.mark.memtally(max_peak="20MiB")
def test_export_at_once(tmp_path):
    (tmp_path / "out").write_bytes(b"".join(rows()))


@pytest.mark.memtally(max_peak="20MiB")
def test_export_row_by_row(tmp_path):
    with open(tmp_path / "out", "wb") as out:
        out.writelines(rows())
