"""What a correct library may do, and what tensorsan does itself, is no finding.

Each case is a model written as an adapter, beside a twin with a planted fault.
"""

import platform

import pytest

from driver import tensorsan, write_program

MODELS = """
import ctypes, mmap, os, pathlib
from ctypes import c_char_p, c_int, c_size_t, c_ssize_t, c_void_p, py_object, pythonapi
import numpy
from tensorsan import Adapter

FAULT = os.environ["PLANTED_FAULT"]
pythonapi.PyCapsule_GetPointer.restype = c_void_p

class Box:
    def __init__(self, values):
        self.values = values
    def __dlpack__(self, **keywords):
        return self.values.__dlpack__(**keywords)
    def __dlpack_device__(self):
        return (1, 0)

class CopyOnWrite:
    dtypes = ("float32",)
    def create(self, dtype, shape, data):
        return Box(numpy.frombuffer(data, dtype).reshape(shape).copy())
    def read(self, box):
        return box.values.tolist()
    def write(self, box, last_only, value):
        box.values = box.values * 0 if FAULT == "write_loses_values" else box.values.copy()
        box.values[-1 if last_only else ...] = value

class Copier(CopyOnWrite):
    '''It copies, so it may leave the capsule to its destructor.'''
    def from_dlpack(self, source, copy):
        capsule = py_object(source.__dlpack__(max_version=(1, 0)))
        managed = pythonapi.PyCapsule_GetPointer(capsule, b"dltensor_versioned")
        _, _, deleter, _, data, _, _, shape = (c_size_t * 8).from_address(managed)
        count = c_size_t.from_address(shape).value
        box = self.create("float32", count, ctypes.string_at(data, 4 * count))
        if FAULT == "deletes_without_renaming":
            ctypes.PYFUNCTYPE(None, c_void_p)(deleter)(managed)
        return box

class Buffer(ctypes.Structure):
    _fields_ = [("buf", c_void_p), ("obj", c_void_p), ("len", c_ssize_t), ("itemsize", c_ssize_t),
                ("readonly", c_int), ("ndim", c_int), ("format", c_char_p), ("shape", c_void_p)]

class Spec(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("sizes", c_int * 2), ("flags", c_int), ("slots", c_void_p)]

@ctypes.PYFUNCTYPE(c_int, py_object, c_void_p, c_int)
def get_buffer(exporter, view, flags):
    status = pythonapi.PyObject_GetBuffer(py_object(exporter.values), c_void_p(view), flags)
    if FAULT == "null_shape":
        Buffer.from_address(view).shape = None
    return status

SLOTS = (c_size_t * 4)(1, ctypes.cast(get_buffer, c_void_p).value)
SPEC = Spec(b"model.Exporter", (0, 0), 1 << 10, ctypes.addressof(SLOTS))
pythonapi.PyType_FromSpec.restype = py_object

class Exporter(pythonapi.PyType_FromSpec(ctypes.byref(SPEC))):
    pass

class Buffers(CopyOnWrite):
    offers = ("dlpack", "buffer")
    def expose(self, box, offer):
        exporter = Exporter()
        exporter.values = box.values
        return exporter if offer == "buffer" else box

class Unchecked:
    '''It does not check an allocation, and then writes far from the null pointer.'''
    def from_dlpack(self, source, copy):
        capsule = source.__dlpack__(max_version=(1, 0))
        try:
            numpy.empty(1 if FAULT == "wild_write" else 2**33, "uint8")
        except MemoryError:
            pass
        c_int.from_address(2**45).value = len(str(capsule))

def trap_in_the_worker():
    for line in pathlib.Path("/proc/self/maps").read_text().splitlines():
        if "r-xp" in line and line.endswith("libtensorsan_worker.so"):
            begin, end = (int(address, 16) for address in line.split()[0].split("-"))
            return begin + ctypes.string_at(begin, end - begin).index(UD2)

UD2 = bytes([0x0F, 0x0B])

class Trapping(CopyOnWrite):
    def read(self, box):
        own = mmap.mmap(-1, 2, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        own.write(UD2)
        address = ctypes.addressof(ctypes.c_char.from_buffer(own))
        ctypes.CFUNCTYPE(None)(address if FAULT == "traps" else trap_in_the_worker())()
"""


def replay(folder, model, *steps, fault=""):
    (folder / "adapter.py").write_text(f"{MODELS}\nclass Model({model}, Adapter): name = 'model'")
    program = write_program(folder, "with adapter.py", *steps)
    options = ("--attempts", 1, "--sanitizer", "none", "--out", "tensorsan-out")
    return tensorsan(folder, "replay", program, *options, fault=fault)


def check_of(done):
    assert done.status == 1, done.stdout + done.stderr
    return done.findings[0]["signature"].split()[0]


def test_a_write_may_move_the_storage_but_must_keep_the_other_values(tmp_path):
    steps = ["t0 = create model shape=4", "t1 = share t0 to=native", "write t0 to=last value=50"]
    steps += ["read t1", "drop t1", "write t0 value=50", "write t0 value=50", "read t0"]
    replay(tmp_path, "CopyOnWrite", *steps).assert_clean()
    assert (
        check_of(replay(tmp_path, "CopyOnWrite", *steps, fault="write_loses_values"))
        == "wrong-values"
    )


@pytest.mark.parametrize("shape", [0, 4])
def test_an_unrenamed_capsule_is_judged_alike_when_the_tensor_is_empty(tmp_path, shape):
    steps = [f"t0 = create native shape={shape}", "t1 = export t0", "t2 = import t1 to=model"]
    replay(tmp_path, "Copier", *steps).assert_clean()
    assert (
        check_of(replay(tmp_path, "Copier", *steps, fault="deletes_without_renaming"))
        == "struct-freed"
    )


def test_a_malformed_buffer_is_named_before_our_consumer_reads_it(tmp_path):
    steps = ["t0 = create model shape=4", "t1 = share t0 to=native via=buffer request=nd"]
    replay(tmp_path, "Buffers", *steps).assert_clean()
    done = replay(tmp_path, "Buffers", *steps, fault="null_shape")
    assert check_of(done) == "bad-buffer"
    assert "NULL shape" in done.stdout


def test_a_crash_is_excused_only_if_our_cap_refused_an_allocation(tmp_path):
    step = "t0 = forge model shape=2 strides=2147483649"
    assert replay(tmp_path, "Unchecked", step).findings == []
    assert check_of(replay(tmp_path, "Unchecked", step, fault="wild_write")) == "segfault"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it jumps to an x86 instruction")
def test_a_trap_in_our_own_code_is_not_the_librarys(tmp_path):
    steps = ["t0 = create model", "read t0"]
    assert replay(tmp_path, "Trapping", *steps).findings == []
    assert check_of(replay(tmp_path, "Trapping", *steps, fault="traps")) == "trap"
    options = ("--seed", 1, "--programs", 5, "--jobs", 1, "--sanitizer", "none")
    done = tensorsan(tmp_path, "check", "adapter.py", *options)
    assert done.findings == []
    assert any("trapped in its own code" in note["text"] for note in done.report["notes"])


VECTOR = """
import ctypes, os
import numpy

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
_log = []

class Vector:
    def __init__(self, values):
        copy = numpy.array(values, numpy.float64)
        if copy.ndim != 1:
            raise ValueError("one axis is needed")
        self.length, self.parent = len(copy), None
        self.address = self.owned = libc.malloc(max(copy.nbytes, 1))
        ctypes.memmove(self.address, copy.ctypes.data, copy.nbytes)
        # A short log makes the leak meter run the program again.
        _log[:] = [*_log[-4:], bytearray(1)]
    def __del__(self, free=libc.free, pointer=ctypes.c_void_p):
        free(pointer(getattr(self, "owned", None)))
    @property
    def __array_interface__(self):
        return dict(version=3, shape=(self.length,), typestr="<f8", data=(self.address, False))
    def tolist(self):
        return list((ctypes.c_double * self.length).from_address(self.address))
    def __getitem__(self, part):
        start, stop, step = part.indices(self.length)
        if step != 1:
            raise ValueError("no steps")
        view = Vector.__new__(Vector)
        view.address, view.length = self.address + 8 * start, max(stop - start, 0)
        view.parent = None if os.environ["PLANTED_FAULT"] else self
        return view
"""


def test_a_converting_constructor_is_no_finding_and_a_dangling_slice_is_one(tmp_path):
    (tmp_path / "vector.py").write_text(VECTOR)
    check = ("check", "vector", "--scenario", "sharing", "--seed", 1, "--programs", 600)
    tensorsan(tmp_path, *check).assert_clean()
    found = tensorsan(tmp_path, *check, fault="slice_drops_parent").findings
    assert [finding["signature"] for finding in found] == ["dangling-view [vector:drop] []"]


def test_our_producer_offers_no_buffer_with_more_axes_than_python_allows(tmp_path):
    steps = [f"t0 = forge native shape={'x'.join('1' * 65)}", "t1 = share t0 to=native via=buffer"]
    done = tensorsan(tmp_path, "replay", write_program(tmp_path, *steps), "--attempts", 1)
    assert done.status == 0, done.stdout
    assert "no buffer has so many axes" in done.stdout


@pytest.mark.parametrize("dtype", ["bytes4", "text1", "longdouble"])
def test_our_producer_swaps_no_bytes_where_its_format_cannot_say_so(tmp_path, dtype):
    pytest.importorskip("numpy", reason="only NumPy makes these types")
    steps = [f"t0 = create numpy shape=1 dtype={dtype}", "t1 = share t0 to=native via=buffer"]
    steps += ["t2 = craft t1 quirk=swapped-bytes", "t3 = share t2 to=native via=buffer"]
    done = tensorsan(tmp_path, "replay", write_program(tmp_path, *steps), "--attempts", 1)
    assert done.status == 0, done.stdout
    assert "its bytes are not swapped" in done.stdout


def test_a_collection_inside_an_injected_collection_is_no_crash(tmp_path):
    pytest.importorskip("torch", reason="the outer collection starts in a call of PyTorch")
    steps = ["t0 = create native", "t1 = create numpy", "t2 = callback"]
    steps += ["drop t0 how=nogil in=t2 gc=1", "finalize t1 t2", "t3 = create torch", "cycle t1"]
    program = write_program(tmp_path, *steps, "t4 = keep t3 by=grad gc=1")
    done = tensorsan(tmp_path, "replay", program, "--attempts", 1)
    assert done.status == 0, done.stdout
