"""Four Adam steps of a small language model. With --truth it prints PyTorch's own figures."""

import argparse
import json

import torch
import torch.nn.functional as F
from torch import nn

VOCAB, DIM, SEQ = 4096, 256, 32


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, DIM)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(DIM), nn.Linear(DIM, 4 * DIM), nn.GELU(), nn.Linear(4 * DIM, DIM))
            for _ in range(4)
        )
        self.head = nn.Linear(DIM, VOCAB)

    def forward(self, tokens):
        hidden = self.embed(tokens)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.head(hidden)


def batch_loss():
    tokens = torch.randint(VOCAB, (args.batch, SEQ), device=args.device)
    return F.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())


def saved_for_backward():
    weights, saved = {p.untyped_storage().data_ptr() for p in model.parameters()}, {}

    def note(tensor):
        storage = tensor.untyped_storage()
        saved[storage.data_ptr()] = 0 if storage.data_ptr() in weights else storage.nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        batch_loss()
    return sum(saved.values())


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=int, default=32)
parser.add_argument("--device", default="cpu")
parser.add_argument("--truth", action="store_true")
args = parser.parse_args()
torch.set_num_threads(1)
model = Model().to(args.device)
optimizer = torch.optim.Adam(model.parameters())
for _ in range(4):
    optimizer.zero_grad()
    batch_loss().backward()
    optimizer.step()

truth = {}
if args.device == "cuda":
    truth |= {"allocated": torch.cuda.max_memory_allocated(), "reserved": torch.cuda.max_memory_reserved()}
if args.truth:
    truth |= {
        "parameters": sum(p.nbytes for p in model.parameters()),
        "gradients": sum(p.grad.nbytes for p in model.parameters()),
        "optimizer": sum(t.nbytes for state in optimizer.state.values() for t in state.values()),
        "activations": saved_for_backward(),
        "blocks.2.1": sum(p.nbytes for p in model.blocks[2][1].parameters()),
    }
print(json.dumps(truth))
