"""Without tensorsan: does a pool reuse a block that a DLPack consumer's stream has yet to read?

Usage: reuse_on_gpu.py torch.cuda|cupy. Exits 10 if it does, and 0 if not.
"""

import importlib
import sys

CYCLES = 2_000_000_000  # About a second.
is_torch = sys.argv[1] == "torch.cuda"
library = importlib.import_module("torch" if is_torch else "cupy")
cuda = library.cuda

if is_torch:
    producer, consumer = cuda.stream(cuda.Stream()), cuda.stream(cuda.Stream())
    settings, synchronize, delay = {"device": "cuda"}, cuda.synchronize, cuda._sleep
else:
    producer, consumer = cuda.Stream(non_blocking=True), cuda.Stream(non_blocking=True)
    settings, synchronize = {}, cuda.runtime.deviceSynchronize
    spin = library.RawKernel(
        'extern "C" __global__ void spin(long long cycles) {'
        "  for (long long start = clock64(); clock64() - start < cycles;) {} }",
        "spin",
    )

    def delay(cycles):
        spin((1,), (1,), (library.int64(cycles),))


def total_seen():
    with producer:
        ones = library.full((64,), 1.0, **settings)
    with consumer:
        borrowed = library.from_dlpack(ones)
        synchronize()
        delay(CYCLES)
        total = borrowed.sum()
    del ones, borrowed
    with producer:
        library.full((64,), 2.0, **settings)
    synchronize()
    return float(total)


# The first run loads kernels, which may wait for the delay.
total_seen()
sys.exit(0 if total_seen() == 64 else 10)
