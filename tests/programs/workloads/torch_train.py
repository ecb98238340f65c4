"""A few Adam steps of a small transformer. Planted leak: an undetached eval loss per step."""

import sys

import torch
import torch.nn.functional as F
from torch import nn

VOCAB, DIM, BATCH, SEQ = 4096, 256, 4, 128


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, DIM)
        layer = nn.TransformerEncoderLayer(DIM, 4, 4 * DIM, dropout=0.0, batch_first=True)
        self.body = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
        self.head = nn.Linear(DIM, VOCAB)

    def forward(self, tokens):
        return self.head(self.body(self.embed(tokens)))


def batch_loss(model):
    tokens = torch.randint(VOCAB, (BATCH, SEQ + 1))
    logits = model(tokens[:, :-1])
    return F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def main(steps=10, leak=True):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = Model()
    opt = torch.optim.Adam(model.parameters())
    history = []
    for _ in range(steps):
        opt.zero_grad()
        batch_loss(model).backward()
        opt.step()
        val = batch_loss(model)  # allocates what leaks
        history.append(val if leak else val.item())  # LEAK: a 4-byte scalar pins its whole graph
    return history


if __name__ == "__main__":
    main(leak="--no-leak" not in sys.argv)
