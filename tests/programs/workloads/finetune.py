"""Fine-tunes distilgpt2 for three steps. With --truth it prints PyTorch's own figures for the roles."""

import argparse
import json

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from transformers import AutoModelForCausalLM

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=int, default=2)
parser.add_argument("--length", type=int, default=64)
parser.add_argument("--device", default="cpu")
parser.add_argument("--attention", default="sdpa")
parser.add_argument("--checkpointing", action="store_true")
parser.add_argument("--mixed", action="store_true")
parser.add_argument("--truth", action="store_true")
args = parser.parse_args()

model = AutoModelForCausalLM.from_pretrained(
    "distilbert/distilgpt2", attn_implementation=args.attention, use_kernels=False
)
model.to(args.device).train()
if args.checkpointing:
    model.gradient_checkpointing_enable()
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)


def batch_loss():
    tokens = torch.randint(model.config.vocab_size, (args.batch, args.length), device=args.device)
    with torch.autocast(args.device, torch.bfloat16, enabled=args.mixed):
        return model(input_ids=tokens, labels=tokens, use_cache=False).loss


def saved_for_backward():
    """The storages that autograd has saved, and that are still alive at the end of the forward pass."""
    weights, saved = {p.untyped_storage().data_ptr() for p in model.parameters()}, []

    def note(tensor):
        storage = tensor.untyped_storage()
        saved.append((StorageWeakRef(storage), storage.data_ptr(), storage.nbytes()))
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        loss = batch_loss()
    alive = {address: size for ref, address, size in saved if not ref.expired() and address not in weights}
    del loss
    return sum(alive.values())


for _ in range(3):
    optimizer.zero_grad()
    batch_loss().backward()
    optimizer.step()

if args.truth:
    state = [t for each in optimizer.state.values() for t in each.values() if t.device.type == args.device]
    truth = {
        "parameters": sum(p.nbytes for p in model.parameters()),
        "gradients": sum(p.grad.nbytes for p in model.parameters()),
        "optimizer": sum(t.nbytes for t in state),
        "activations": saved_for_backward(),
        "transformer.h.3.mlp": sum(p.nbytes for p in model.transformer.h[3].mlp.parameters()),
    }
    print(json.dumps(truth))
