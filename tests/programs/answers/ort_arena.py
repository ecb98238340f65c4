# what: one large request makes ONNX Runtime's arena grow by about 400 MiB, which it keeps through all the
#       small ones.
# expect: resident large_request 300..450
# says: enable_cpu_mem_arena|arena_shrinkage
# mend: options.intra_op => options.enable_cpu_mem_arena = False; options.intra_op
# falls: usual_rss
import time

import numpy as np
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

weights = [
    numpy_helper.from_array(np.ones(s, np.float32), n) for n, s in (("a", (8, 2048)), ("b", (2048, 8)))
]
nodes = [
    helper.make_node("MatMul", ["x", "a"], ["h"]),
    helper.make_node("Sin", ["h"], ["s"]),
    helper.make_node("Add", ["h", "s"], ["r"]),
    helper.make_node("MatMul", ["r", "b"], ["y"]),
]
x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 8]) for name in "xy")
model = helper.make_model(
    helper.make_graph(nodes, "g", [x], [y], weights),
    opset_imports=[helper.make_opsetid("", 17)],
    ir_version=9,
)
options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(model.SerializeToString(), options)


def large_request():
    session.run(None, {"x": np.ones((16_000, 8), np.float32)})


large_request()
for _ in range(300):
    session.run(None, {"x": np.ones((16, 8), np.float32)})
    time.sleep(0.01)
