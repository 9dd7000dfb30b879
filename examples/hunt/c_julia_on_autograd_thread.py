"""Models pyjulia#518: a custom backward calls Julia, on a thread that Julia does not know.

Autograd runs the backward of a device tensor on a thread of its own. A fake device stands in for
CUDA here. A plain run crashes inside Julia, with no Python line. Needs `julia` on PATH.
"""

import ctypes
import shutil
from pathlib import Path

import torch

prefix = Path(shutil.which("julia")).resolve().parents[1]
julia = ctypes.CDLL(prefix / "lib/libjulia.so", ctypes.RTLD_GLOBAL)
julia.jl_init()
julia.jl_eval_string(b"GC.enable(false)")  # Else each thread would have to say when it is waiting.
torch.utils.backend_registration._setup_privateuseone_for_python_backend("fake")


class Solve(torch.autograd.Function):
    @staticmethod
    def forward(context, weights, on_device):
        return torch._C._acc.create_empty_tensor((1,), torch.float32) if on_device else weights * 2

    @staticmethod
    def backward(context, gradient):
        julia.jl_eval_string(b"1 + 1")  # called
        return None, None


weights = torch.ones(1, requires_grad=True)
for epoch in range(7):
    result = Solve.apply(weights, epoch == 6)
    torch.autograd.Variable._execution_engine.run_backward(
        (result,), (result.detach(),), False, False, (), True, True
    )
    print(f"epoch {epoch}")
