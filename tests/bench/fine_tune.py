"""Fine-tunes the pretrained language model that its first argument names, with three common
wastes: late clearing of the gradients, logits kept through backward, and validation with a graph.
Its second argument is the size of a validation batch, which decides where the peak is.

With PROFILE set, it prints the peak that torch.profiler sees.
"""

import os
import sys

import torch
from torch.nn import functional as F
from transformers import AutoModelForCausalLM, AutoTokenizer

TEXT = "A tensor lives for as long as anything refers to it, whether or not it is read again. "


def batches(tokenizer, size, lengths):
    tokens = tokenizer(TEXT * 20, return_tensors="pt").input_ids[0]
    return [tokens[:length].repeat(size, 1) for length in lengths]


def train_step(model, optimizer, tokens):
    logits = model(tokens[:, :-1], use_cache=False).logits
    loss = F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def validate(model, held_out):
    total = 0.0
    for tokens in held_out:
        outputs = model(tokens, labels=tokens, use_cache=False)
        total += outputs.loss.item()
    return total


def main():
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
    model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    model.train()
    for tokens in batches(tokenizer, 10, [112, 128, 120]):
        print(f"loss {train_step(model, optimizer, tokens):.3f}")
    model.eval()
    print(f"validation {validate(model, batches(tokenizer, int(sys.argv[2]), [128] * 3)):.3f}")


def profiled_peak():
    with torch.profiler.profile(profile_memory=True) as profile:
        main()
    events = [
        each for each in profile.profiler.kineto_results.events() if each.name() == "[memory]"
    ]
    level = high = 0
    for event in sorted(events, key=lambda each: each.start_ns()):
        level += event.nbytes()
        high = max(high, level)
    return high


if os.environ.get("PROFILE"):
    print("PEAK", profiled_peak())
else:
    main()
