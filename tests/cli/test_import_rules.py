"""The rules on sub-byte types and on fetching to the CPU, against faults planted in a module."""

import pytest

from driver import tensorsan, write_program

# It passes each request on to the producer, so it can carry any type.
MODULE = """
import ctypes, os

FAULT = os.environ["PLANTED_FAULT"]
PADDED = 4
pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

def words_of(capsule):
    # Word 3 is the flags, and word 4 the data.
    return (ctypes.c_uint64 * 5).from_address(pointer_in(capsule, b"dltensor_versioned"))

class Array:
    device = "cpu"

    def __init__(self, source, **keywords):
        self.source, self.keywords = source, keywords
        self.capsule = self.__dlpack__(max_version=(1, 3))

    def __dlpack__(self, **keywords):
        capsule = self.source.__dlpack__(**{**keywords, **self.keywords})
        if FAULT == "forgets_padding" and keywords.get("max_version"):
            words_of(capsule)[3] &= ~PADDED
        return capsule

    def __dlpack_device__(self):
        return (1, 0)

    def tolist(self):
        flags, data = words_of(self.capsule)[3:]
        if flags & PADDED:
            return list(ctypes.string_at(data, 4))
        shifts = (4, 0) if FAULT == "high_bits_first" else (0, 4)
        return [byte >> shift & 15 for byte in ctypes.string_at(data, 2) for shift in shifts]

def from_dlpack(source, *, device=None, copy=None):
    if device is None or FAULT == "ignores_device":
        return Array(source)
    return Array(source, dl_device=(1, 0))
"""


def probe(folder, rule):
    (folder / "carrier.py").write_text(MODULE)
    steps = ("with carrier", "t0 = create native shape=4", f"probe t0 to=carrier rule={rule}")
    return write_program(folder, *steps)


@pytest.mark.parametrize(
    ("fault", "rule", "title"),
    [
        ("forgets_padding", 30, "padded FP4 has other values after a round trip"),
        ("high_bits_first", 47, "it reads packed FP4 from the wrong bits"),
    ],
)
def test_planted_fault_is_caught_and_its_twin_is_clean(tmp_path, fault, rule, title):
    replay = ("replay", probe(tmp_path, rule), "--attempts", 1, "--out", "tensorsan-out")
    assert [each["title"] for each in tensorsan(tmp_path, *replay, fault=fault).findings] == [title]
    tensorsan(tmp_path, *replay).assert_clean()


def test_lost_padding_is_exported(tmp_path):
    done = tensorsan(tmp_path, "export", probe(tmp_path, 30), fault="forgets_padding")
    assert "\nConfirmed: " in done.stdout


@pytest.mark.parametrize(("fault", "verdict"), [("", "pass"), ("ignores_device", "note")])
def test_fetching_to_the_cpu(tmp_path, fault, verdict):
    (tmp_path / "carrier.py").write_text(MODULE)
    done = tensorsan(tmp_path, "check", "carrier", "--programs", 1, "--seed", 1, fault=fault)
    verdicts = {rule["rule"]: rule["verdict"] for rule in done.report["rules"]}
    assert [verdicts[rule] for rule in (30, 47, 55)] == ["pass", "pass", verdict]
