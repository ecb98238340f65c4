# what: healthy. safetensors maps its weights from a file, and they are tensors all the same.
# expect: growth * 0..0
# says: f16\[2048,1024\]
import torch
from safetensors.torch import load_file, save_file

save_file({f"layer{number}": torch.ones(2048, 1024).half() for number in range(2)}, "part.safetensors")
parts = [load_file("part.safetensors") for _ in range(8)]
for _ in range(20):
    sum(float(weight.sum()) for part in parts for weight in part.values())
