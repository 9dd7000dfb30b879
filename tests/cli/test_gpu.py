"""The checks that need a GPU. `ci/gpu` runs them; elsewhere they are skipped, with the reason."""

import importlib.util
import os
import shutil
import subprocess
import sys

import pytest

from driver import ROOT, tensorsan, write_program
from hunting import HUNTED, assert_nothing_found, hunt, run_suite
from planted_gpu import ADAPTER, FAULTS, assert_found, hide_real_libraries, search, verdicts

TRAINING = HUNTED / "training_on_gpu.py"
needs_pytorch = pytest.mark.parametrize("runtime", ["torch.cuda"], indirect=True)


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    if "TENSORSAN_NEEDS_GPU" in os.environ:
        return
    folder = tmp_path_factory.mktemp("gpu")
    hide_real_libraries(folder)
    done = tensorsan(folder, "run", "streams", "--programs", 1, "--sanitizer", "none")
    if "no usable GPU" in done.stderr:
        pytest.skip(done.stderr.strip())


@pytest.fixture(autouse=True)
def on_the_gpu(gpu, monkeypatch):
    monkeypatch.setenv("PLANTED_DEVICE", "gpu")


@pytest.fixture
def alone(tmp_path):
    hide_real_libraries(tmp_path)
    return tmp_path


@pytest.fixture(params=["torch.cuda", "cupy"])
def runtime(request):
    if importlib.util.find_spec(request.param.partition(".")[0]) is None:
        pytest.skip(f"{request.param} is not installed")
    return request.param


def replay(folder, *steps, options=(), fault=""):
    program = write_program(folder, *steps)
    arguments = ("replay", program, "--attempts", 1, "--out", "tensorsan-out", *options)
    return tensorsan(folder, *arguments, fault=fault)


def assert_passed_in_full(done):
    done.assert_clean()
    assert "was refused" not in done.stdout and "was skipped" not in done.stdout


# The slow tests come first, so that they start at once in a parallel run.
def test_a_real_library_has_no_new_finding_and_its_notes_are_true(tmp_path, runtime):
    hide_real_libraries(tmp_path)
    (tmp_path / f"{runtime.partition('.')[0]}.py").unlink()
    done = tensorsan(tmp_path, "run", "streams", "--seed", 1, "--programs", 400)
    print(done.stdout)
    assert done.status == 0, done.stdout + done.stderr
    for action in ("allocate", "fill", "duplicate", "transfer", "import.stream", "export.stream"):
        assert done.report["operations"][f"{runtime}:{action}"]["worked"] > 0
    assert [verdicts(done, runtime)[rule] for rule in (61, 62, 63, 66)] == ["pass"] * 4
    script = ROOT / "tests/cli/reuse_on_gpu.py"
    plain = subprocess.run([sys.executable, script, runtime], timeout=300).returncode
    assert plain == (10 if "gives GPU memory out again" in done.stdout else 0)


@needs_pytorch
@pytest.mark.usefixtures("hunt_surroundings")
def test_a_hunt_trains_on_the_gpu_and_finds_nothing(tmp_path, runtime):
    done = hunt(tmp_path, "python", TRAINING)
    assert_nothing_found(done)
    assert "trained on" in done.stdout


@needs_pytorch
def test_the_pytest_plugin_trains_on_the_gpu(tmp_path, runtime):
    done, _ = run_suite(tmp_path, "--tensorsan", source=TRAINING.read_text())
    assert "1 passed" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("sanitizer", ["address", "none"])
def test_clean_twin_has_no_finding(alone, sanitizer):
    search(alone, "--sanitizer", sanitizer, programs=200).assert_clean()


@pytest.mark.parametrize("fault", FAULTS)
def test_planted_fault_is_found_unaided(alone, fault):
    assert_found(search(alone, "--sanitizer", "none", "--fail-fast", fault=fault), fault)


def test_library_waits_as_producer_and_names_its_stream_as_consumer(tmp_path, runtime):
    steps = [f"t0 = allocate {runtime} count=64 stream=1", "stall t0", "fill t0"]
    steps += ["t1 = lend t0 to=native stream=2", "fetch t1", "drain", "stall t1", "fill t1"]
    steps += [f"t2 = lend t1 to={runtime} stream=3", "t3 = duplicate t2", "fetch t3", "drain"]
    assert_passed_in_full(replay(tmp_path, *steps))


def test_library_copies_through_pinned_memory(tmp_path, runtime):
    steps = [f"t0 = allocate {runtime} count=64 stream=1 pinned=yes", "stall t0"]
    steps += ["t1 = transfer t0", "drop t0", f"t2 = allocate {runtime} count=64 pinned=yes"]
    steps += ["t3 = transfer t1", "drain", "fetch t3"]
    assert_passed_in_full(replay(tmp_path, *steps))


@needs_pytorch
def test_steps_run_inside_backward(tmp_path, runtime):
    steps = [f"with {ADAPTER}", f"t0 = allocate {runtime} stream=1", "stall t0", "fill t0"]
    steps += ["t1 = callback", "t2 = lend t0 to=planted_gpu stream=2 in=t1", "fetch t2 in=t1"]
    steps += ["t3 = differentiate t0 t1", "fetch t3", "drain"]
    assert_passed_in_full(replay(tmp_path, *steps))
    # Only the callback's steps can meet this fault.
    assert replay(tmp_path, *steps, fault="consumer_names_default_stream").status == 1


def test_compute_sanitizer_reports_a_planted_overrun_only(alone):
    if shutil.which("compute-sanitizer") is None:
        pytest.skip("compute-sanitizer is not on PATH")
    steps = [f"with {ADAPTER}", "t0 = allocate planted_gpu", "fill t0", "drain"]
    assert_passed_in_full(replay(alone, *steps, options=["--compute-sanitizer"]))
    done = replay(alone, *steps, options=["--compute-sanitizer"], fault="kernel_overruns")
    assert done.status == 1, done.stdout + done.stderr
    assert "compute-sanitizer reported: Invalid __global__ write" in done.findings[0]["title"]


def test_cublas_is_fuzzed(tmp_path):
    done = tensorsan(tmp_path, "fuzz", "gemm", "--target", "cublas", "--seed", 1, "--time", "20s")
    print(done.stdout)
    # A finding is a mistake in how we call it, or a bug that belongs on the known list.
    assert done.status == 0, done.stderr
    assert done.report["stats"]["steps"] > 100
