"""Write tiny.gguf (llama architecture, random F16 weights, no tokenizer).
Run it with: llama-bench -m tiny.gguf -t 1 -p 128 -n 16 -r 1"""

import gguf
import numpy as np

VOCAB, DIM, FF, LAYERS, HEADS = 8192, 768, 2048, 8, 12
rng = np.random.default_rng(0)
w = gguf.GGUFWriter("tiny.gguf", "llama")
w.add_context_length(2048)
w.add_embedding_length(DIM)
w.add_feed_forward_length(FF)
w.add_block_count(LAYERS)
w.add_head_count(HEADS)
w.add_head_count_kv(HEADS)
w.add_layer_norm_rms_eps(1e-5)
w.add_rope_dimension_count(DIM // HEADS)
w.add_vocab_size(VOCAB)
w.add_tokenizer_model("no_vocab")
w.add_file_type(gguf.LlamaFileType.MOSTLY_F16)

matrices = {"token_embd": (VOCAB, DIM), "output": (VOCAB, DIM)}
norms = ["output_norm"]
for i in range(LAYERS):
    matrices |= {f"blk.{i}.attn_{n}": (DIM, DIM) for n in ("q", "k", "v", "output")}
    matrices |= {f"blk.{i}.ffn_gate": (FF, DIM), f"blk.{i}.ffn_up": (FF, DIM), f"blk.{i}.ffn_down": (DIM, FF)}
    norms += [f"blk.{i}.attn_norm", f"blk.{i}.ffn_norm"]
for name, shape in matrices.items():
    w.add_tensor(f"{name}.weight", (0.02 * rng.standard_normal(shape, dtype=np.float32)).astype(np.float16))
for name in norms:
    w.add_tensor(f"{name}.weight", np.ones(DIM, np.float32))
w.write_header_to_file()
w.write_kv_data_to_file()
w.write_tensors_to_file()
w.close()
