"""Trains the model that its argument names. For each line of input, it makes that many steps and
prints the CPU seconds that they took. PROFILE=memory or stacks turns on torch.profiler."""

import os
import sys
import time
from contextlib import nullcontext

import torch

LLAMAS = {
    # Hidden size, layers, batch and sequence length.
    "small-llama": (64, 2, 4, 64),
    "large-llama": (384, 4, 2, 128),
}


def model_and_loss(name):
    if name == "layer":
        layer = torch.nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
        return layer, lambda: layer(torch.randn(4, 8, 32)).square().mean()
    from transformers import LlamaConfig, LlamaForCausalLM

    hidden, layers, batch, length = LLAMAS[name]
    config = LlamaConfig(
        vocab_size=16 * hidden,
        hidden_size=hidden,
        intermediate_size=4 * hidden,
        num_hidden_layers=layers,
        num_attention_heads=4,
    )
    llama = LlamaForCausalLM(config)
    tokens = torch.randint(config.vocab_size, (batch, length))
    return llama, lambda: llama(input_ids=tokens, labels=tokens).loss


def profiler():
    detail = os.environ.get("PROFILE")
    if not detail:
        return nullcontext()
    return torch.profiler.profile(profile_memory=True, with_stack=detail == "stacks")


def main():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model, loss = model_and_loss(sys.argv[1])
    optimizer = torch.optim.Adam(model.parameters())
    for line in sys.stdin:
        with profiler():
            start = time.process_time()
            for _ in range(int(line)):
                optimizer.zero_grad()
                loss().backward()
                optimizer.step()
            seconds = time.process_time() - start
        print("SECONDS", seconds, flush=True)


main()
