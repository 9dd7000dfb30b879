"""What the recorder makes of calls: their names, their arguments and their chains."""

import base64
import json
import os
import random
import shutil
import struct
import sys

import pytest

from catalogue import Unavailable, install
from driver import BUILD, LIBRARIES, ROOT
from recorded import PACKAGE, Recorded, record, record_script, write

sys.path.insert(0, str(PACKAGE))
from tensorsan.recording.selection import Candidate, Rank, Selection  # noqa: E402


def test_a_recording_holds_the_values_before_the_call(tmp_path):
    done = record_script(
        tmp_path,
        """
        lib.fill(np.arange(6, dtype=">i2").reshape(2, 3).T, 9)
        x = np.ones(4)
        lib.total(x, (0, -1), mode="fast", weights=x)
        """,
    )
    assert done.index["examples"] == {"run": 1, "failed": 0, "stopped": 0, "left": 0}
    # Neither the library's inner call of `scale` nor the function that it imported counts.
    assert list(done.index["functions"]) == ["lib.fill", "lib.total"]
    assert done.index["public"] == ["lib.anything", "lib.fill", "lib.scale", "lib.total"]
    (fill,), (total,) = done.of("lib.fill"), done.of("lib.total")
    assert fill["origin"] == "script.py"
    assert fill["arrays"] == [
        {
            "name": "out",
            "library": "numpy",
            "dtype": "int16",
            "itemsize": 2,
            "shape": [3, 2],
            "data": base64.b64encode(struct.pack("6h", 0, 3, 1, 4, 2, 5)).decode(),
            "order": "F",
            "requires_grad": False,
            "structural": False,
            "written": True,
        }
    ]
    (call,) = total["calls"]
    assert call["source"] == "lib.total(a0, (n0, n1), mode='fast', weights=a0)"
    assert call["integers"] == [{"name": "axis[0]", "value": 0}, {"name": "axis[1]", "value": -1}]
    lines = (done.folder / "calls.jsonl").read_bytes()
    (offset,) = done.index["functions"]["lib.total"]
    assert json.loads(lines[offset:].partition(b"\n")[0]) == total


SPELLINGS = {
    "{'w': x, 3: [x, y]}": "{'w': a0, 3: [a0, a1]}",
    "[[1, 2], [3, 4.5]]": "a0",
    "[1, 2]": "[n0, n1]",
    "True, None, 2**70, float('-inf'), 1j": f"True, None, {2**70}, float('-inf'), 1j",
    "np.float32, np.dtype('>i4'), int, np.sin": "numpy.float32, numpy.dtype('>i4'), int, numpy.sin",
    "np.int8(3), slice(1, None)": "numpy.int8(n0), slice(n1, None, None)",
    "np.random.default_rng(5)": "numpy.random.default_rng(0)",
    "b'bytes', bytearray(3), array.array('f', [1])": "a0, a1, a2",
    "memoryview(x), io.BytesIO(b'abc')": "memoryview(a0), io.BytesIO(a1)",
    "(ctypes.c_float * 2)(1, 2)": "(ctypes.c_float * len(a0)).from_buffer(a0)",
    "np.ma.masked_less(x, 1)": "numpy.ma.masked_array(a0, mask=a1)",
    "np.array(['ab', 'c']), np.array([1], 'M8[s]')": "a0, a1",
    "np.array([None]), np.zeros(2, 'i4,f4')": "c0, c1",
    "lambda v: np.sin(v) * x": "lambda v: numpy.sin(v) * a0",
    "functools.partial(lib.scale, factor=2)": "functools.partial(lib.scale, factor=n0)",
    "'\\0a0\\0 \\udc80', **{'a b': 1}": "'\\x00a0\\x00 \\udc80', **{'a b': n0}",
}


def test_arguments_are_spelled_as_a_person_would_write_them(tmp_path):
    names = [f"f{number}" for number in range(len(SPELLINGS))]
    library = "import numpy\ndef scale(x, factor): pass\n"
    library += "".join(f"def {name}(*args, **kwargs): return numpy.ones(1)\n" for name in names)
    script = "import array, ctypes, functools, io\nx, y = np.arange(3.0), np.ones(2)\n"
    script += "".join(
        f"lib.{name}({given})\n" for name, given in zip(names, SPELLINGS, strict=True)
    )
    done = record_script(tmp_path, script, library)
    assert done.sources == {
        f"lib.{name}({spelled})" for name, spelled in zip(names, SPELLINGS.values(), strict=True)
    }
    assert len(done.replay()) == len(SPELLINGS)


def test_what_cannot_be_replayed_is_listed_with_the_reason(tmp_path):
    done = record_script(
        tmp_path,
        """
        class Own: pass
        x = np.ones(3)
        lib.total(x, weights=Own())
        lib.anything(x.ctypes.data, 3)
        """,
    )
    assert done.recordings == []
    assert done.index["examples"]["failed"] == 0
    assert done.index["unrecorded"] == {
        "lib.anything": "it takes an address, and not the array itself",
        "lib.total": "an argument needs Own, which the example defines",
    }


def test_calls_that_share_an_object_or_a_file_stay_together(tmp_path):
    library = """
        import numpy as np

        class Ring:
            def __init__(self, n): self._items = np.zeros(n)
            def put(self, values): self._items[: len(values)] = values
            def __getitem__(self, index): return self._items[index]
            @property
            def view(self): return self._items

        def pair(): return "label", Ring(2)
        def dumps(arrays): return arrays["w"].tobytes()
        def loads(data): return np.frombuffer(data)
        def save(path, x): x.tofile(path)
        def load(path): return np.fromfile(path)
        def double(x): return 2 * x
    """
    script = """
        import tempfile
        ring = lib.Ring(3)
        ring.put(np.array([7.0, 8.0]))
        lib.double(ring.view)
        lib.pair()[1][1:]
        lib.loads(lib.dumps({"w": np.array([5.0])}))
        path = tempfile.mkdtemp() + "/weights.bin"
        lib.save(path, np.array([6.0]))
        lib.load(path)
    """
    done = record_script(tmp_path, script, library)
    sources = ["; ".join(call["source"] for call in each["calls"]) for each in done.recordings]
    results = dict(zip(sources, done.replay(), strict=True))
    assert results["lib.Ring(n0); r0.put(a0); r0.view"] == "array([7., 8., 0.])"
    assert results["lib.double(a0)"] == "array([14., 16.,  0.])"
    assert results["lib.pair(); r0[1][n0:]"] == "array([0.])"
    assert results["lib.dumps({'w': a0}); lib.loads(r0)"] == "array([5.])"
    assert results["lib.save('weights.bin', a0); lib.load('weights.bin')"] == "array([6.])"


def test_a_few_diverse_calls_are_kept_of_many(tmp_path):
    library = """
        def smooth(x, mode):
            if mode == "unknown":
                raise ValueError(mode)
    """
    script = """
        lib.smooth(np.ones(15000), "wrap")
        for n in range(5000):
            lib.smooth(np.ones(5 + n % 7), "wrap")
        for dtype in "bBhHiIlLefdFD":
            for mode in ("wrap", "edge", "mirror", "zero"):
                lib.smooth(np.ones(6, dtype), mode)
        lib.smooth(np.ones((2, 3)), "wrap")
        try:
            lib.smooth(np.ones(5), "unknown")
        except ValueError:
            pass
    """
    kept = record_script(tmp_path, script, library).recordings
    assert len(kept) == 12
    calls, arrays = [each["calls"][0] for each in kept], [each["arrays"][0] for each in kept]
    modes = {call["source"].split("'")[1] for call in calls if not call["raised"]}
    assert modes == {"wrap", "edge", "mirror", "zero"}
    assert {len(array["shape"]) for array in arrays} == {1, 2}
    assert len({array["dtype"] for array in arrays}) >= 6
    assert max(array["shape"][0] for array in arrays) < 20


def test_large_arguments_are_cut_down_if_the_function_accepts_that(tmp_path):
    library = """
        def solve(a, b, n): assert a.shape == (n, n) and len(b) == n
        def fixed(x): assert len(x) == 100_000
    """
    script = "lib.solve(np.eye(1000), np.ones(1000), 1000); lib.fixed(np.ones(100_000))"
    done = record_script(tmp_path, script, library)
    (recording,) = done.recordings
    assert recording["cut"] and len(json.dumps(recording)) < 256 * 1024
    assert done.replay() == ["None"]
    assert "too large" in done.index["unrecorded"]["lib.fixed"]


@pytest.mark.parametrize("seed", range(10))
def test_the_choice_does_not_depend_on_the_order_of_arrival(seed):
    chance = random.Random(seed)
    candidates = [
        Candidate(
            "f",
            [(kind, "x", str(chance.randrange(30))) for kind in ("option", "dtype", "rank")],
            Rank(chance.random() < 0.1, chance.randrange(4), False, (number,)),
            str(number),
        )
        for number in range(400)
    ]
    choices = []
    for _ in range(3):
        chance.shuffle(candidates)
        selection = Selection()
        for candidate in candidates:
            selection.offer(candidate)
        assert len(selection.candidates()) <= 36
        choices.append(selection.chosen())
    assert choices[0] == choices[1] == choices[2] != []


def test_only_matching_functions_are_kept_with_the_calls_that_they_need(tmp_path):
    shutil.copy(ROOT / "examples/calls_pybind11/test_smoothing.py", tmp_path)
    done = record(tmp_path, "smoothing", "test_smoothing.py", only=["*.Filter.app*"])
    assert done.sources == {"smoothing.Filter(a0); r0.apply(a1)"}
    assert done.index["public"] == list(done.index["functions"]) == ["smoothing.Filter.apply"]


def test_it_sees_pybind11(tmp_path):
    done = record(tmp_path, "smoothing", ROOT / "examples/calls_pybind11")
    assert done.index["examples"] == {"run": 3, "failed": 0, "stopped": 0, "left": 0}
    (apply,) = done.of("smoothing.Filter.apply")
    assert apply["origin"] == "calls_pybind11/test_smoothing.py::test_a_filter_averages"
    assert [array["name"] for array in apply["arrays"]] == ["taps", "signal"]
    assert done.of("smoothing.Filter.taps") and done.of("smoothing.planted_differences")
    assert "array([1., 3., 6., 7.])" in done.replay()


def test_it_sees_nanobind(tmp_path):
    if not any(LIBRARIES.glob("example_nanobind.*")):
        pytest.skip("nanobind is not installed")
    script = (
        "import numpy\nfrom example_nanobind import from_dlpack as f\nf(numpy.ones(3), copy=True)"
    )
    write(tmp_path, script=script)
    done = record(tmp_path, "example_nanobind", "script.py")
    assert done.sources == {"example_nanobind.from_dlpack(a0, copy=True)"}


def test_a_function_that_the_example_compiles_keeps_its_bytecode(tmp_path):
    script = """
        def njit(function):
            assert function.__code__.co_names == ("len",)
            return function

        @njit
        def count(x): return len(x)
        lib.scale(np.ones(4), count("ab"))
    """
    assert record_script(tmp_path, script).sources == {"lib.scale(a0, n0)"}


def test_an_expression_is_given_the_arrays_that_it_would_look_up(tmp_path):
    library = """
        import sys
        def evaluate(text, local_dict=None):
            return eval(text, {}, local_dict or sys._getframe(1).f_locals)
    """
    done = record_script(tmp_path, "x = np.ones(2); lib.evaluate('x + 1')", library)
    assert done.sources == {"lib.evaluate('x + 1', local_dict={'x': a0})"}
    assert done.replay() == ["array([2., 2.])"]


def test_it_sees_ctypes(tmp_path):
    library = """
        import ctypes, numpy
        libc = ctypes.CDLL(None)
        length = libc["strlen"]
        length.argtypes = libc.atoi.argtypes = [numpy.ctypeslib.ndpointer("u1")]
    """
    script = "text = np.frombuffer(b'42\\0', 'u1'); lib.length(text); lib.libc.atoi(text)"
    done = record_script(tmp_path, script, library)
    assert done.sources == {"lib.length(a0)", "lib.libc.atoi(a0)"}
    assert done.replay() == ["2", "42"]


def check_numpy_itself(folder, python):
    """Its random generators are Cython, and the rest are ufuncs, C methods and wrappers."""
    script = """
        import numpy as np
        from numpy import abs as magnitude

        class Base:
            def __init__(self): self.__private = locals()
        class Derived(Base):
            def __init__(self): super().__init__()

        x = np.arange(6.0).reshape(2, 3)
        match Derived(), x.dtype.type:
            case Base(), np.float64:
                magnitude(x), np.add.reduce(x, axis=1), x.cumsum(0), x @ x.T, np.linalg.pinv(x)
        np.random.default_rng(1).permuted(x)
    """
    write(folder, script=script, test_it="import numpy\ndef test_it(): numpy.sort([3.0, 1.0])")
    done = record(folder, "numpy", "script.py", "test_it.py", python=python)
    assert done.index["examples"] == {"run": 2, "failed": 0, "stopped": 0, "left": 0}
    assert done.sources >= {
        "numpy.absolute(a0)",
        "numpy.add.reduce(a0, axis=n0)",
        "a0.cumsum(n0)",
        "a0 @ a1",
        "a0.T",
        "numpy.linalg.pinv(a0)",
        "numpy.random.default_rng(0).permuted(a0)",
        "numpy.sort(a0)",
    }
    assert done.of("numpy.ndarray.cumsum") and done.of("numpy.random.Generator.permuted")
    assert len(done.replay(python)) == len(done.recordings)


def test_it_sees_ufuncs_cython_and_the_methods_of_arrays(tmp_path):
    check_numpy_itself(tmp_path, sys.executable)


@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_it_runs_on_the_oldest_and_newest_python(tmp_path, version):
    if "TENSORSAN_ALL_FAULTS" not in os.environ:
        pytest.skip("it installs another Python; set TENSORSAN_ALL_FAULTS=1")
    try:
        prefix = install(f"python-{version}", BUILD.parent / "versions")
    except Unavailable as reason:
        pytest.skip(f"no Python {version}: {reason}")
    check_numpy_itself(tmp_path, prefix / "bin/python")


def test_it_sees_custom_operators_and_adds_their_backward_pass(tmp_path):
    library = """
        import torch

        @torch.library.custom_op("lib::square", mutates_args=())
        def _square(values: torch.Tensor) -> torch.Tensor:
            return values * values

        _square.register_autograd(lambda context, grad: 5 * grad)
    """
    script = """
        import torch
        torch.add(torch.ones(1), 1), torch.ops.aten.relu(torch.ones(1))
        torch.ops.lib.square(torch.ones(2, dtype=torch.bfloat16, requires_grad=True))
    """
    done = record_script(tmp_path, script, library)
    (recording,) = done.recordings
    assert [call["function"] for call in recording["calls"]] == ["torch.ops.lib.square"] * 2
    (array,) = recording["arrays"]
    assert (array["name"], array["dtype"], array["requires_grad"]) == ("values", "bfloat16", True)
    assert done.replay() == ["(tensor([5., 5.], dtype=torch.bfloat16),)"]


def test_pytorch_is_recorded_from_its_opinfo_samples(tmp_path):
    # The database calls the second through a wrapper of its own.
    done = record(tmp_path, "torch", only=["torch.cumsum", "torch.nn.functional.dropout"])
    for function in ("torch.cumsum", "torch.nn.functional.dropout"):
        samples = [each for each in done.of(function) if each["origin"].startswith("OpInfo")]
        assert {len(each["calls"]) for each in samples} == {1, 2}
        assert len({each["arrays"][0]["dtype"] for each in samples}) >= 3


def test_format_1_still_replays(tmp_path):
    shutil.copytree(ROOT / "tests/formats/recordings-1", tmp_path / "recordings")
    stored = Recorded([{"done": True}], tmp_path / "recordings")
    assert stored.index["format"] == 1
    assert "array([1., 3., 6., 7.])" in stored.replay()
    fresh = record(tmp_path, "smoothing", ROOT / "examples/calls_pybind11")
    sample = json.loads((ROOT / "tests/formats/recordings-1/index.json").read_text())
    assert sample.keys() <= fresh.index.keys()
