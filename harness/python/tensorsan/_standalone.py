"""Loads the worker into a libFuzzer executable. The environment says what is to be tested."""

import ctypes
import json
import os
import sys
from pathlib import Path

from tensorsan._loader import Loader


def _report(status: str) -> None:
    print(f"tensorsan: {status}", file=sys.stderr, flush=True)


def start(fuzz_target: str, compiler: str) -> int:
    """The address of the target's hooks."""
    for pool in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(pool, "1")
    blas = os.environ.get("TENSORSAN_BLAS", "")
    tested = [os.environ.get("TENSORSAN_TARGET") or ("blas" if blas else "numpy")]
    is_gemm = fuzz_target == "gemm"
    request = {
        "built_in": [],
        "libraries": [] if is_gemm else tested,
        "backends": tested if is_gemm else [],
        "blas": blas,
        "kernels": os.environ.get("TENSORSAN_KERNELS", ""),
        "julia": None,
        "uses_gpu": False,
        "prepares_vjp": False,
        "compiler": compiler,
    }
    sys.path.insert(1, os.getcwd())
    worker = ctypes.PyDLL(str(Path(__file__).parents[2] / "libtensorsan_worker.so"))
    worker.tensorsan_load.restype = ctypes.py_object
    worker.tensorsan_fuzz_hooks.restype = ctypes.c_void_p
    hello = json.loads(worker.tensorsan_load(ctypes.py_object(Loader(request, _report))))
    if hello["error"]:
        _report(hello["error"])
        os._exit(2)
    return int(worker.tensorsan_fuzz_hooks(fuzz_target.encode()))
