"""llama.cpp and ONNX Runtime. LLAMA_BENCH names llama.cpp's llama-bench."""

import json
import os
import shutil

import pytest
from harness import MIB, WORKLOADS, output, record, report, rows, run_recorded
from python_programs import PYTHON, require, require_downloads, script

LLAMA_BENCH = shutil.which(os.environ.get("LLAMA_BENCH", "llama-bench"))


def assert_explained(process):
    rss = process["rss"]
    assert 0.95 <= (rss["total"] - rss["untracked"]) / process["peak_rss_bytes"] <= 1.02


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The model's path, and each tensor's name, type, shape and size as the gguf package reads them."""
    require("gguf")
    if not LLAMA_BENCH:
        pytest.skip("llama-bench was not found")
    folder = tmp_path_factory.mktemp("model")
    source = f"""if True:
        import gguf, json, os, runpy
        os.chdir("{folder}")
        runpy.run_path("{WORKLOADS / "make_gguf.py"}")
        tensors = gguf.GGUFReader("tiny.gguf").tensors
        facts = [[t.name, t.tensor_type.name.lower(), t.shape.tolist(), int(t.n_bytes)] for t in tensors]
        print(json.dumps(facts))
        """
    yield folder / "tiny.gguf", sorted(json.loads(output(PYTHON, "-c", source)))
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("mapped", "pool", "part"), [(1, "CPU_Mapped", "mapped_files"), (0, "CPU", "heap_live")]
)
def test_llamas_weights_cache_and_compute_buffer(model, mapped, pool, part):
    path, tensors = model
    process = record(LLAMA_BENCH, "-m", path, "-t", 1, "-p", 128, "-n", 16, "-r", 1, "--mmap", mapped)
    assert report()["warnings"] == []
    listed = [[b["name"], b["dtype"], b["shape"], b["bytes"]] for b in process["buffers"]]
    assert sorted(entry for entry in listed if entry[0].endswith(".weight")) == tensors
    assert rows("SELECT DISTINCT pool FROM buffers WHERE name LIKE '%.weight'") == [(pool,)]

    # Keys and values for 8 layers, each of 768 halves for every position of the context.
    cache = [entry for entry in listed if entry[0].startswith("cache_")]
    assert len(cache) == 16
    assert all(dtype == "f16" and size == 2 * 768 * shape[1] for _, dtype, shape, size in cache)
    assert [name for name, *_ in listed].count("compute buffer") == 1
    ((graphs,),) = rows("SELECT calls FROM operations WHERE name = 'ggml graph'")
    assert graphs > 16
    assert process["rss"][part] >= 120 * MIB
    assert_explained(process)


def test_onnx_runtimes_rss_is_explained():
    require("onnx", "onnxruntime")
    output(PYTHON, WORKLOADS / "ort_infer.py", "--make")
    process = record(PYTHON, WORKLOADS / "ort_infer.py")
    assert process["rss"]["heap_live"] >= 90 * MIB
    assert_explained(process)


def test_a_real_onnx_model():
    require("onnxruntime", "huggingface_hub")
    require_downloads()
    download = "import sys, huggingface_hub as hub; print(hub.hf_hub_download(*sys.argv[1:]))"
    path = output(PYTHON, "-c", download, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx").strip()
    source = """
        import sys, numpy as np, onnxruntime
        onnxruntime.disable_telemetry_events()
        session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
        ones = np.ones((8, 128), np.int64)
        inputs = {"input_ids": ones * 2000, "attention_mask": ones, "token_type_ids": ones * 0}
        (hidden,) = session.run(None, inputs)
        print(hidden.shape, hidden[0, 0, :4])
        """
    result = run_recorded(PYTHON, script(source), path)
    assert (result.status, result.out) == (0, output(PYTHON, "job.py", path))
    process = report()["processes"][0]
    assert process["peak_bytes"] >= os.path.getsize(path)
    assert_explained(process)
