"""Makes CPU tensors of varying size, as a data loader does, and prints what that cost the host.

Compare the figures with and without `--jemalloc`:

    snug run --jemalloc examples/host_tensors.py --keep
"""

import argparse
import random
import resource
import time

import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--largest", type=int, default=16, metavar="MIB")
    parser.add_argument("--keep", action="store_true", help="keep a tiny result of each tensor")
    arguments = parser.parse_args()

    random.seed(0)
    torch.set_num_threads(1)
    results = []
    began = time.process_time()
    for _ in range(1000):
        batch = torch.ones(random.randint(1, arguments.largest << 18))
        result = (batch * 2).sum()
        if arguments.keep:
            results.append(result)

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"peak resident {peak} MiB, {time.process_time() - began:.1f} s of processor time")


if __name__ == "__main__":
    main()
