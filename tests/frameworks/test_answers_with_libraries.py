"""Users' problems with real libraries get the right answer, and Arrow's heap has Arrow's own figures."""

import pytest
from answers import CASES, judge, packages_of
from harness import MEMTALLY, MIB, folded_total, output, report, rows, run_recorded
from python_programs import PYTHON, record_script, require, script

# Each of these takes over 10 s.
LONG = "cls_embeddings grid_search open_figures validation_loss xgboost_trials".split()


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(case, id=case.stem, marks=[pytest.mark.long] * (case.stem in LONG))
        for case in CASES
        if packages_of(case)
    ],
)
def test_the_answer_is_right(source):
    judge(source)


@pytest.mark.parametrize("pool", ["mimalloc", "jemalloc", "system"])
def test_arrows_blocks_count_once_and_come_to_its_own_total(pool):
    require("pyarrow")
    source = """
        import os, pyarrow as pa
        def keep():
            buffers = [pa.allocate_buffer(size, resizable=True) for size in (0, 64, 1 << 20, 30 << 20)]
            for buffer in buffers:
                buffer.resize(2 * buffer.size + 640)
            return buffers[1:]
        kept = keep()
        print(pa.total_allocated_bytes(), pa.default_memory_pool().backend_name, flush=True)
        os._exit(0)"""
    total, backend = run_recorded(PYTHON, script(source), ARROW_DEFAULT_MEMORY_POOL=pool).out.split()
    assert backend == pool and report()["complete"]
    assert rows("SELECT leaked_bytes, parent FROM heaps WHERE heap = 'arrow'") == [(int(total), "host")]
    host = output(MEMTALLY, "export", "run.db", "--format", "folded", "--metric", "leaked")
    assert 0 <= folded_total(host, "keep") - int(total) < MIB


def test_the_setting_that_is_advised_makes_arrow_let_go():
    require("pyarrow")
    source = """
        import time, pyarrow as pa
        columns = [pa.repeat(1.0, 1 << 18) for _ in range(150)]
        del columns[::2]
        table = bytearray(b"t") * (200 << 20)
        time.sleep(0.1)"""
    before = record_script(source)
    [finding] = [each for each in report()["findings"] if each["id"] == "kept-by-allocator"]
    assert "ARROW_DEFAULT_MEMORY_POOL=system" in finding["remedy"] and "release_unused" in finding["remedy"]
    released = source.replace("table =", "pa.default_memory_pool().release_unused(); table =")
    for after in (record_script(source, ARROW_DEFAULT_MEMORY_POOL="system"), record_script(released)):
        assert after["peak_rss_bytes"] < before["peak_rss_bytes"] - 100 * MIB


def test_through_names_what_the_user_called_and_cython_is_demangled():
    require("pyarrow", "jax")
    source = """
        import jax, pyarrow as pa
        column = pa.repeat(1.0, 1 << 23)
        values = jax.jit(lambda x: jax.numpy.tile(x, 1 << 24))(1.0).block_until_ready()"""
    record_script(source)
    assert "reraise" not in output(MEMTALLY, "report", "run.db", "--rows", "100")
    names = [name for (name,) in rows("SELECT DISTINCT function FROM frames WHERE function IS NOT NULL")]
    assert "pyarrow.lib.repeat" in names
    assert not [name for name in names if name.startswith(("__pyx_pw_", "__pyx_f_"))]
