"""A planted call of Julia from a thread that it does not know: `calls_julia.py [fixed]`."""

import ctypes
import shutil
import sys
import threading
from pathlib import Path

prefix = Path(shutil.which("julia")).resolve().parents[1]
julia = ctypes.CDLL(prefix / "lib/libjulia.so", ctypes.RTLD_GLOBAL)
julia.jl_init()
julia.jl_eval_string(b"GC.enable(false)")  # Else each thread would have to say when it is waiting.


def solve():
    if sys.argv[1:] == ["fixed"]:
        julia.jl_adopt_thread()
    julia.jl_eval_string(b"1 + 1")  # called


thread = threading.Thread(target=solve)
thread.start()
thread.join()
