"""How the recorder finds examples, confines them, shares its time, and reuses its work."""

import contextlib
import os
import signal
import socket
import sys
import time
import uuid
from pathlib import Path

import pytest

from recorded import LIBRARY, PACKAGE, finish, record, record_script, start, write

sys.path.insert(0, str(PACKAGE))
from tensorsan.recording.examples import Example, breadth_first  # noqa: E402


def modes_in(done):
    return {source.split("'")[1] for source in done.sources}


def test_by_default_it_runs_the_shipped_tests_and_docstrings(tmp_path):
    files = {
        "pack/__init__": "from pack._core import shown, tested, never",
        "pack/_core": '''
            def shown(x):
                """
                >>> import a_plotting_library
                >>> shown(np.ones(3))
                """
            def tested(x): pass
            def never(x): pass
        ''',
        "pack/conftest": "import numpy, pytest\n@pytest.fixture\ndef x(): return numpy.ones(4)",
        "pack/tests/__init__": "",
        "pack/tests/helper": "def check(function, x): function(x)",
        "pack/tests/test_core": """
            from pack import _core
            from .helper import check
            def test_it(x): check(_core.tested, x)
        """,
    }
    write(tmp_path, **files)
    done = record(tmp_path, "pack")
    assert {each["calls"][0]["source"]: each["origin"] for each in done.recordings} == {
        "pack.shown(a0)": "docstring of pack.shown",
        "pack.tested(a0)": "pack/tests/test_core.py::test_it",
    }
    assert done.index["public"] == ["pack.never", "pack.shown", "pack.tested"]
    assert done.index["notes"] == ["some examples need a_plotting_library, which is not installed"]
    assert not list(tmp_path.rglob("__pycache__"))


def test_tests_that_crash_exit_or_fail_do_not_end_the_run(tmp_path):
    tests = """
        import os, sys, unittest, numpy as np, lib
        def test_fails(): assert lib.total(np.ones(4), mode="fails") == 0
        def test_crashes(): lib.crash(np.ones(4), "crashes")
        def test_exits(): lib.total(np.ones(4), mode="exits"); os._exit(3)
        def test_closes_descriptors(): os.closerange(0, 1000)
        def test_writes_to_the_supervisor(): os.write(3, b"not JSON")
        def test_forks():
            if child := os.fork():
                os.waitpid(child, 0)
        class TestLast(unittest.TestCase):
            def test_passes(self): lib.total(np.ones(4), mode="passes")
    """
    library = LIBRARY + "\n    import ctypes\n    def crash(x, mode): ctypes.string_at(8)\n"
    write(
        tmp_path,
        lib=library,
        test_a=tests,
        test_broken="def test_(:",
        test_dies="import os; os.abort()\ndef test(): pass",
    )
    done = record(tmp_path, "lib", ".", jobs=2)
    assert modes_in(done) == {"fails", "crashes", "exits", "passes"}
    assert sorted(done.index["crashes"], key=str) == [
        {"origin": "test_a.py::test_crashes", "signal": "SIGSEGV"},
        {"origin": "test_dies.py", "signal": "SIGABRT"},
    ]
    assert (done.index["examples"]["run"], done.index["examples"]["left"]) == (7, 0)


HANGS = {
    "python": "while True:\n    try: time.sleep(1)\n    except Exception: pass",
    "native": "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()); time.sleep(999)",
}


@pytest.mark.parametrize("hang", HANGS)
def test_a_script_that_hangs_is_stopped_and_its_calls_are_kept(tmp_path, hang):
    script = f"import signal, time\nlib.total(np.ones(4), mode='before')\n{HANGS[hang]}"
    done = record_script(tmp_path, script, seconds=2)
    if done.index["examples"]["left"]:  # A busy machine used up the time before the script began.
        done = record(tmp_path, "lib", "script.py", seconds=30)
    assert modes_in(done) == {"before"}
    assert done.index["examples"] == {"run": 1, "failed": 0, "stopped": 1, "left": 0}


def test_examples_read_data_files_and_leave_nothing_behind(tmp_path):
    name = f"tensorsan-test-{uuid.uuid4()}"
    script = f"""
        import pathlib, shutil, subprocess, tempfile, numpy as np, lib
        from multiprocessing.shared_memory import SharedMemory
        lib.total(np.loadtxt("data/near.txt"), mode="near")
        lib.total(np.loadtxt("top.txt"), mode="top")
        lib.total(np.fromfile("large.bin", count=4), mode="large")
        for path in ("top.txt", "large.bin", "new.txt", "/dev/shm/{name}"):
            pathlib.Path(path).write_text("changed")
        shutil.rmtree("data")
        memory = SharedMemory("{name}-block", create=True, size=8)
        sleeper = subprocess.Popen(["sleep", "999"])
        with open({str(tmp_path / "left")!r}, "w") as left:
            print(tempfile.mkdtemp(), sleeper.pid, file=left)
    """
    write(tmp_path, lib=LIBRARY, **{"examples/script": script})
    (tmp_path / "examples/data").mkdir()
    for path in ("examples/data/near.txt", "top.txt"):
        (tmp_path / path).write_text("1 2 3 4")
    (tmp_path / "large.bin").write_bytes(bytes(5 << 20))
    done = record(tmp_path, "lib", "examples/script.py")
    assert modes_in(done) == {"near", "top", "large"}
    assert (tmp_path / "top.txt").read_text() == (tmp_path / "examples/data/near.txt").read_text()
    assert (tmp_path / "large.bin").stat().st_size == 5 << 20
    assert not list(tmp_path.rglob("new.txt")) and not list(Path("/dev/shm").glob(f"{name}*"))
    temporary, sleeper = (tmp_path / "left").read_text().split()
    assert not os.path.exists(temporary)
    with contextlib.suppress(FileNotFoundError):
        assert Path(f"/proc/{sleeper}/cmdline").read_text() == ""


def test_a_large_data_folder_and_a_loop_of_links_can_be_read(tmp_path):
    (tmp_path / "images").mkdir()
    for number in range(2100):
        (tmp_path / f"images/{number}").touch()
    (tmp_path / "loop").symlink_to(".")
    script = "import os; lib.total(np.ones(4), mode=str(len(os.listdir('loop/loop/images'))))"
    assert modes_in(record_script(tmp_path, script)) == {"2100"}


def test_examples_cannot_reach_the_network(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket; socket.create_connection({server.getsockname()})"
        script = f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', {connect!r}])\n"
        done = record_script(tmp_path, script + connect)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert "PermissionError" in done.index["notes"][0]


def test_recordings_are_reused_until_something_changes(tmp_path):
    def is_recorded_again(**options):
        done = record(tmp_path, "lib", "script.py", **options)
        assert done.sources == {"lib.scale(a0, n0)"}
        return len(done.messages) > 1

    record_script(tmp_path, "lib.scale(np.ones(4), 2)")
    assert not is_recorded_again(seconds=7, jobs=2)
    for name in ("script.py", "lib.py", "recordings/calls.jsonl", "recordings/index.json"):
        with (tmp_path / name).open("a") as file:
            file.write("\n# changed")
        assert is_recorded_again()
    assert is_recorded_again(only=["lib.s*"])


def test_examples_that_lacked_a_module_are_run_again(tmp_path):
    record_script(tmp_path, "lib.scale(np.ones(4), 2); import later; lib.fill(np.ones(4), 2)")
    write(tmp_path, **{"later/__init__": ""})
    assert record(tmp_path, "lib", "script.py").of("lib.fill")


def test_an_interrupted_recording_goes_on_with_the_examples_that_are_left(tmp_path):
    log, go = tmp_path / "log", tmp_path / "go"
    tests = f"""
        import os, time, numpy as np, pytest, lib

        @pytest.mark.parametrize("mode", ["first", "second", "third"])
        def test_it(mode):
            lib.total(np.ones(4), mode=mode)
            with open({str(log)!r}, "a") as file:
                file.write(mode + " ")
            while mode == "second" and not os.path.exists({str(go)!r}):
                time.sleep(0.01)
    """
    write(tmp_path, lib=LIBRARY, test_it=tests)
    log.touch()
    process = start(tmp_path, "lib", "test_it.py")
    while "second" not in log.read_text() and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(signal.SIGTERM)
    assert "interrupted" in finish(process, tmp_path).error
    go.touch()
    done = record(tmp_path, "lib", "test_it.py")
    assert log.read_text().split() == ["first", "second", "second", "third"]
    assert modes_in(done) == {"first", "second", "third"}
    assert done.index["examples"] == {"run": 3, "failed": 0, "stopped": 0, "left": 0}


def test_every_test_and_every_value_comes_before_most_parametrisations():
    def example(group, **values):
        return Example(f"{group}{values}", lambda _: None, group, frozenset(values.items()))

    many = [example("many", size=size, mode=mode) for mode in "abcde" for size in range(6)]
    order, few = breadth_first([*many, example("single")])
    assert sorted(map(id, order[:1] + order[2:])) == sorted(map(id, many))
    assert order[1].group == "single"
    assert len(frozenset().union(*(each.values for each in order[:7]))) == 11
    assert few < len(order)


@pytest.mark.parametrize(
    "source, before, files",
    [
        ("sub/go.py", "", {}),
        ("go.py", "import sys; sys.path.append('sub')", {}),
        ("tests/test_it.py", "def test(): pass", {"pytest.ini": "[pytest]\npythonpath = sub"}),
    ],
)
def test_a_module_that_only_the_examples_can_import_is_found(tmp_path, source, before, files):
    example = f"{before}\nimport lib; lib.anything([1.0, 2.0])"
    write(tmp_path, **{"sub/lib": LIBRARY, source.removesuffix(".py"): example})
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = record(tmp_path, "lib", source)
    assert done.index["paths"] == done.recordings[0]["paths"] == ["sub"]


@pytest.mark.parametrize(
    "module, source, error",
    [
        ("absent", "script.py", "there is no module named absent"),
        ("lib.absent", "script.py", "cannot import lib.absent: ModuleNotFoundError"),
        ("broken", "script.py", "cannot import broken: ZeroDivisionError"),
        ("./lib.py", "script.py", "is not a module's name"),
        ("lib", "absent.py", "absent.py does not exist"),
        ("lib", "empty", "holds no test files and no Python scripts"),
        ("lib", "notes.txt", "is not a Python script"),
    ],
)
def test_bad_requests_are_explained(tmp_path, module, source, error):
    write(tmp_path, lib="", broken="1 / 0", script="")
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").touch()
    assert error in record(tmp_path, module, source).error
