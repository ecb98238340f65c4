# what: embed() keeps the first token's embedding. That slice holds the hidden states of all 256 tokens: 150
#       MiB.
# expect: growth embed 110..160
# says: \.clone\(\)
# never-says: \.detach\(\)
import torch
from transformers import BertConfig, BertModel

model = BertModel(
    BertConfig(hidden_size=256, num_hidden_layers=1, num_attention_heads=4, intermediate_size=256)
)


def embed(tokens):
    with torch.no_grad():
        return model(tokens).last_hidden_state[:, 0]


embeddings = [embed(torch.randint(1000, (4, 256))) for _ in range(150)]
