"""Trains a small language model on Python's own source code, in batches that grow in length.

It is an ordinary PyTorch job that knows nothing of snugalloc:

    SNUG_ALLOC_CONF=on python examples/train.py
"""

import argparse
import os
import random
import re
import statistics
import time
import zlib
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

MIB = 1 << 20
VOCABULARY = 32768
HEAD_WIDTH = 64
LONGEST = 2048


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.project = nn.Linear(width, width)
        self.feed: nn.Module = feed_forward(width)

    def heads(self, x: Tensor) -> Tensor:
        """Queries, keys and values, each of the shape (batch, head, position, HEAD_WIDTH)."""
        packed: Tensor = self.attend(x)
        return packed.view(*x.shape[:2], 3, -1, HEAD_WIDTH).permute(2, 0, 3, 1, 4)

    def finish(self, x: Tensor, attended: Tensor) -> Tensor:
        x = x + self.project(attended.transpose(1, 2).flatten(2))
        return torch.add(x, self.feed(x))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.heads(x)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self.finish(x, attended)


def feed_forward(width: int) -> nn.Module:
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
    )


class LanguageModel(nn.Module):
    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, width)
        self.positions = nn.Parameter(torch.zeros(LONGEST, width))
        self.blocks = nn.Sequential(*(Block(width) for _ in range(layers)))
        self.predict = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, VOCABULARY))

    def forward(self, tokens: Tensor) -> Tensor:
        """The loss of predicting each token from those before it."""
        x = self.words(tokens[:, :-1]) + self.positions[: tokens.shape[1] - 1]
        logits = self.predict(self.blocks(x))
        return functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())


def read_corpus() -> Tensor:
    files = sorted(Path(os.__file__).parent.glob("*.py"))[:40]
    words = re.findall(rb"\w+|\S", b"".join(file.read_bytes() for file in files))
    return torch.tensor([zlib.crc32(word) % VOCABULARY for word in words])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--cap", type=int, metavar="MIB", help="use only this much of the card")
    parser.add_argument("--deterministic", action="store_true", help="give repeatable losses")
    arguments = parser.parse_args()

    if arguments.deterministic:
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
        torch.use_deterministic_algorithms(True)
    if arguments.cap:
        card = torch.cuda.mem_get_info()[1]
        torch.cuda.set_per_process_memory_fraction(min(1.0, arguments.cap * MIB / card))
    torch.backends.cuda.enable_cudnn_sdp(False)  # It would build a kernel for each new length.
    random.seed(0)
    torch.manual_seed(0)
    corpus = read_corpus()
    with torch.device("cuda"):
        model = LanguageModel(layers=8, width=512)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4)

    times = []
    for step in range(1, arguments.steps + 1):
        began = time.perf_counter()
        length = int(1024 * step / arguments.steps * random.uniform(0.7, 1)) + 64
        starts = torch.randint(len(corpus) - length, (8,)).tolist()
        batch = torch.stack([corpus[start : start + length] for start in starts])
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = model(batch.cuda())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {step}: {length} tokens, loss {loss.item()}", flush=True)
        times.append(time.perf_counter() - began)

    print(
        f"peak allocated {torch.cuda.max_memory_allocated() // MIB} MiB, "
        f"peak reserved {torch.cuda.max_memory_reserved() // MIB} MiB, "
        f"{torch.cuda.memory_stats()['num_alloc_retries']} retries, "
        f"median step {1000 * statistics.median(times):.1f} ms"
    )


if __name__ == "__main__":
    main()
