"""Programs that fragment PyTorch's pool. It runs those named, and prints the peak of each."""

import json
import random
import sys

import torch


def training() -> None:
    """Sequences of many lengths."""
    widths = [(1024, 4096), (4096, 1024)] * 3
    layers = [
        layer
        for inputs, outputs in widths
        for layer in (torch.nn.Linear(inputs, outputs, device="cuda"), torch.nn.GELU())
    ]
    model = torch.nn.Sequential(*layers)
    momenta = [torch.zeros_like(weight) for weight in model.parameters()]
    for _ in range(24):
        model.zero_grad()
        model(
            torch.ones(random.randrange(500, 6000), 1024, device="cuda")
        ).square().sum().backward()
        with torch.no_grad():
            for weight, momentum in zip(model.parameters(), momenta, strict=True):
                weight -= 1e-6 * momentum.mul_(0.9).add_(weight.grad)


def generation() -> None:
    """Caches that grow by a copy at each token, with the pool emptied between requests."""
    for _ in range(3):
        batch = random.randrange(8, 24)
        caches = [torch.ones(random.randrange(400, 700), batch, 1024, device="cuda")] * 8
        for _ in range(20):
            for layer, cache in enumerate(caches):
                caches[layer] = torch.cat([cache, torch.ones(8, batch, 1024, device="cuda")])
        del caches, cache
        torch.cuda.empty_cache()


def pipeline() -> None:
    """Images of many sizes, made on a second stream, of which small results are kept."""
    side = torch.cuda.Stream()
    results = []
    for _ in range(60):
        with torch.cuda.stream(side):
            image = torch.ones(random.randrange(300, 2500), 4096, device="cuda")
        torch.cuda.current_stream().wait_stream(side)
        image.record_stream(torch.cuda.current_stream())
        features = torch.cat([image, image * 2]).relu()
        results.append(features[: random.randrange(10, 200)].clone())
        del image, features
        torch.cuda.synchronize()


def peak_of(name: str) -> int:
    random.seed(1)
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    globals()[name]()
    peak: int = torch.cuda.max_memory_reserved()
    return peak


if __name__ == "__main__":
    torch.cuda.init()
    print(json.dumps({name: peak_of(name) for name in sys.argv[1:]}))
