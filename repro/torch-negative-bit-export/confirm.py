"""A lazily negated tensor is exported with the wrong sign.

DLPack cannot express the negative bit. __dlpack__ refuses the conjugate bit for that reason, but
lets this one through, so the consumer sees the memory without the negation.

Upstream: no report found.
"""

import sys

import torch

tensor = torch.tensor([1 + 2j, 3 + 4j]).conj().imag
try:
    capsule = tensor.__dlpack__()
except (BufferError, RuntimeError):
    sys.exit(0)  # Refusing is correct.

received = torch.from_dlpack(capsule).tolist()
if received != [-2, -4]:
    print(f"the tensor holds {tensor.tolist()}, but its consumer reads {received}")
    sys.exit(10)
