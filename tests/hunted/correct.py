"""Things that correct programs do, which a hunt must neither report nor break."""

import ctypes
import faulthandler
import gc
import os
import signal
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import shared_memory

import numpy as np

os.closerange(3, 1024)
faulthandler.enable()

# Watching keeps nothing alive, and leaves no mark.
owner = np.ones(4)
view = np.from_dlpack(owner)
assert weakref.getweakrefcount(view) == 0
gone = weakref.ref(owner)
del owner, view
assert gone() is None
assert not any("tensorsan" in name for name in sys.modules)

# A collector that is switched off stays off.
gc.disable()
collections = sum(generation["collections"] for generation in gc.get_stats())
for _ in range(50):
    np.from_dlpack(np.ones(4))
assert collections == sum(generation["collections"] for generation in gc.get_stats())
gc.enable()

# Memory that the program manages may go before its unused view does.
block = shared_memory.SharedMemory(create=True, size=64)
stale = np.ndarray(8, buffer=block.buf)
block.close()
block.unlink()


# Results that are kept on purpose, even past the interpreter's end, are no leak.
class Results:
    kept = [np.from_dlpack(np.ones(8192)) for _ in range(100)]


ctypes.pythonapi.Py_IncRef(ctypes.py_object(Results))

with ThreadPoolExecutor(3) as pool:
    assert sum(pool.map(lambda n: np.from_dlpack(np.ones(n)).sum(), range(100))) == 4950

# Children work, and one that is sent a fatal signal has not crashed.
assert subprocess.check_output("echo a | tr a b", shell=True) == b"b\n"
with subprocess.Popen(["sh", "-c", "echo; exec sleep 60"], stdout=subprocess.PIPE) as child:
    child.stdout.readline()
    child.send_signal(signal.SIGABRT)
assert child.returncode == -signal.SIGABRT

# Nor is a signal that the program handles a crash.
signal.signal(signal.SIGABRT, lambda *_: print("handled"))
os.kill(os.getpid(), signal.SIGABRT)
