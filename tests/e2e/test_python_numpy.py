"""NumPy's arrays as buffers. The truth is tracemalloc, and what NumPy says of each array."""

import json
from pathlib import Path

import pytest
from harness import MIB, ROOT, record, rows
from python_programs import PYTHON, kinds, line_with, record_script, require


@pytest.fixture(autouse=True)
def numpy():
    require("numpy")


def test_arrays_have_their_dtype_shape_and_line():
    process = record_script("""
        import numpy as np
        plain = np.zeros((300, 200), np.float32)
        mask = plain > 0
        view = plain[::2].T
        others = [np.ones(20_000, t) for t in ("i2", "u8", "f2", "c16", "U3", "S5", "O", "M8[s]", "i4,f8")]
        """)
    large = [buffer for buffer in process["buffers"] if buffer["bytes"] >= 40_000]
    others = ["i16", "u64", "f16", "c128", "U3", "S5", "object", "datetime64", "V12"]
    assert kinds(large) == {
        ("f32", (300, 200), None),
        ("bool", (300, 200), None),
        *((dtype, (20_000,), None) for dtype in others),
    }
    (plain,) = (buffer for buffer in large if buffer["dtype"] == "f32")
    assert (plain["bytes"], plain["count"], plain["site"]) == (240_000, 1, f"job.py:{line_with('np.zeros')}")


@pytest.mark.parametrize("options", [(), ("--sample", "1MiB")], ids=["exact", "sampled"])
def test_live_bytes_per_line_are_those_of_tracemalloc(options):
    record_script(
        """
        import collections, json, os, threading, tracemalloc
        import numpy as np
        tracemalloc.start(30)
        rng = np.random.default_rng(0)
        def work(kept):
            for size in range(1, 40):
                matrix = rng.random((size, 17 * size))
                kept.append(np.sort(matrix @ matrix.T, axis=0)[1:])
                kept.append(np.fromiter(iter(range(size * 50)), np.int32))
                kept.append(np.concatenate([matrix.astype(np.float32)] * 2))
                grown = np.empty(size)
                grown.resize(size * 9, refcheck=False)
                kept.append(grown)
                del kept[size]
        results = [[], [], []]
        threads = [threading.Thread(target=work, args=[kept]) for kept in results]
        [thread.start() for thread in threads], [thread.join() for thread in threads]

        truth = collections.Counter()
        for trace in tracemalloc.take_snapshot().traces:
            if trace.domain == np.lib.tracemalloc_domain:
                own = [frame.lineno for frame in trace.traceback if frame.filename == __file__]
                truth[own[-1] if own else 0] += trace.size
        with open("truth.json", "w") as file:
            json.dump(truth, file)
        os._exit(0)
        """,
        options=options,
    )
    truth = json.loads(Path("truth.json").read_text())
    lines = range(line_with("for size in"), line_with("del kept"))
    assert sum(truth.get(str(line), 0) for line in lines) > MIB
    for line in lines:
        sql = f"SELECT total(bytes) FROM buffers WHERE moment = 'end' AND stack LIKE '%job.py:{line})%'"
        assert rows(sql) == [(truth.get(str(line), 0),)], line


def test_the_examples_leak_is_found_and_its_fix_is_clean():
    example = ROOT / "examples/numpy_training.py"
    leaky = record(PYTHON, example, "--steps", 60)
    line = line_with("probabilities: Floats =", example)
    (growth,) = leaky["growth"]
    assert growth["bytes"] >= 40 * MIB
    assert any(frame.endswith(f"{example.name}:{line})") for frame in growth["stack"])
    assert (leaky["buffers"][0]["shape"], leaky["buffers"][0]["count"]) == ([512, 500], 60)
    assert record(PYTHON, example, "--steps", 60, "--fixed")["growth"] == []
