"""The checks that need a GPU. `ci/gpu` runs them; elsewhere they are skipped, with the reason."""

import os
import shutil
import subprocess
import sys

import pytest

from driver import ROOT, tensorsan, write_program
from planted_gpu import ADAPTER, FAULTS, assert_found, search

# A library that reuses a block while a consumer on another stream still reads it.
REUSE = [
    "t0 = allocate {} count=64 stream=1",
    "t1 = lend t0 to=native stream=2",
    "stall t1",
    "fetch t1",
    "drop t1",
    "drop t0",
    "t2 = allocate {} count=64 stream=1",
    "drain",
]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    arguments = ("run", "streams", "--programs", 1, "--sanitizer", "none")
    done = tensorsan(tmp_path_factory.mktemp("gpu"), *arguments)
    if "no usable GPU" in done.stderr and "TENSORSAN_NEEDS_GPU" not in os.environ:
        pytest.skip(done.stderr.strip())
    assert done.status in (0, 1), done.stderr
    return done.report


@pytest.fixture(autouse=True)
def on_the_gpu(environment, monkeypatch):
    monkeypatch.setenv("PLANTED_DEVICE", "gpu")


@pytest.fixture
def alone(tmp_path):
    """Hides the real libraries, whose own findings would get in the way."""
    for name in ("torch", "cupy"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('hidden')")
    return tmp_path


@pytest.fixture(params=["torch.cuda", "cupy"])
def runtime(request, environment):
    reason = environment["skipped"].get(request.param)
    if reason and ("ModuleNotFoundError" in reason or "built without CUDA" in reason):
        pytest.skip(f"{request.param}: {reason}")
    assert reason is None
    return request.param


def replay(folder, *steps, options=(), fault=""):
    program = write_program(folder, *steps)
    arguments = ("replay", program, "--attempts", 3, "--out", "tensorsan-out", *options)
    return tensorsan(folder, *arguments, fault=fault)


def assert_passed_in_full(done):
    done.assert_clean()
    assert "was refused" not in done.stdout and "was skipped" not in done.stdout


@pytest.mark.parametrize("sanitizer", ["address", "none"])
def test_clean_twin_has_no_finding(alone, sanitizer):
    search(alone, "--sanitizer", sanitizer, programs=500).assert_clean()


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


@pytest.mark.parametrize("runtime", ["torch.cuda"], indirect=True)
def test_steps_run_inside_backward(tmp_path, runtime):
    steps = [f"with {ADAPTER}", f"t0 = allocate {runtime} stream=1", "stall t0", "fill t0"]
    steps += ["t1 = callback", "t2 = lend t0 to=planted_gpu stream=2 in=t1", "fetch t2 in=t1"]
    steps += ["t3 = differentiate t0 t1", "fetch t3", "drain"]
    assert_passed_in_full(replay(tmp_path, *steps))
    # Only the callback's steps can meet this fault.
    assert replay(tmp_path, *steps, fault="consumer_names_default_stream").status == 1


def test_reuse_is_reported_exactly_if_a_plain_script_shows_it(tmp_path, runtime):
    script = ROOT / "tests/cli/reuse_on_gpu.py"
    plain = subprocess.run([sys.executable, script, runtime], timeout=300).returncode
    assert plain in (0, 10)
    done = replay(tmp_path, *(step.format(runtime) for step in REUSE))
    assert done.status == (1 if plain else 0), done.stdout + done.stderr
    assert all("memory-reused" in finding["signature"] for finding in done.findings)


def test_search_of_the_real_libraries_works_and_never_blames_ours(tmp_path, environment):
    done = tensorsan(tmp_path, "run", "streams", "--seed", 1, "--programs", 1000)
    print(done.stdout)
    assert done.status in (0, 1), done.stderr
    assert all(finding["libraries"] for finding in done.findings)
    for runtime in {"native", "torch.cuda", "cupy"} - set(environment["skipped"]):
        for action in ("allocate", "fill", "duplicate", "transfer", "import.stream"):
            assert done.report["operations"][f"{runtime}:{action}"]["worked"] > 0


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
    assert done.status in (0, 1), done.stderr
    # A wrong product in a plain case would be a mistake in how we call it.
    assert not any(finding["signature"].endswith("[]") for finding in done.findings)
    assert done.report["stats"]["steps"] > 100
