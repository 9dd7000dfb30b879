"""`to(dtype)` of a quantized tensor that is not contiguous returns the quantized type, silently.

A contiguous one is refused. No upstream report is known.
"""

import sys

import torch

quantized = torch.quantize_per_tensor(torch.ones(2, 2), 1.0, 0, torch.qint8)
try:
    converted = quantized[:, 0].to(torch.float32)
except RuntimeError:
    sys.exit(0)
if converted.dtype != torch.float32:
    print(f"asked for float32, got {converted.dtype}")
    sys.exit(10)
