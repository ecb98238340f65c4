"""ONNX Runtime inference on a random 96 MiB MLP. Run once with --make to write mlp.onnx."""

import sys

import numpy as np

DIM, LAYERS, PATH = 2048, 6, "mlp.onnx"


def make():
    import onnx
    from onnx import TensorProto, numpy_helper
    from onnx import helper as h

    rng = np.random.default_rng(0)
    nodes, weights = [], []
    for i in range(LAYERS):
        w = rng.standard_normal((DIM, DIM), dtype=np.float32) / DIM**0.5
        weights.append(numpy_helper.from_array(w, f"w{i}"))
        nodes += [
            h.make_node("MatMul", [f"x{i}", f"w{i}"], [f"h{i}"], name=f"fc{i}"),
            h.make_node("Relu", [f"h{i}"], [f"x{i + 1}"], name=f"relu{i}"),
        ]
    io = [h.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, ["batch", DIM]) for i in (0, LAYERS)]
    graph = h.make_graph(nodes, "mlp", io[:1], io[1:], weights)
    onnx.save(h.make_model(graph, opset_imports=[h.make_opsetid("", 17)], ir_version=9), PATH)


def infer():
    import onnxruntime as ort

    ort.disable_telemetry_events()
    opts = ort.SessionOptions()
    opts.intra_op_num_threads = opts.inter_op_num_threads = 1
    opts.enable_cpu_mem_arena = "--no-arena" not in sys.argv
    session = ort.InferenceSession(PATH, opts, providers=["CPUExecutionProvider"])
    for batch in (8, 64, 1536, 8, 8):  # one large request grows the arena for good
        session.run(None, {"x0": np.ones((batch, DIM), np.float32)})


if __name__ == "__main__":
    make() if "--make" in sys.argv else infer()
