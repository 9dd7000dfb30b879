"""libFuzzer really gets coverage, features and our mutators; and the corpus is kept."""

import re
import subprocess

import pytest

from driver import BUILD, LIBRARIES, environment, tensorsan

BLAS = LIBRARIES / "libplanted_blas.so"
COVERED = LIBRARIES / "libplanted_blas_covered.so"
needs_libfuzzer = pytest.mark.skipif(not COVERED.exists(), reason="this compiler has no libFuzzer")


def fuzz(folder, blas, programs):
    arguments = ("--blas", blas, "--seed", 1, "--jobs", 1, "--programs", programs)
    return tensorsan(folder, "fuzz", "gemm", *arguments)


def corpus_of(done):
    return {file.name: file.read_bytes() for file in (done.out / "corpus/gemm-blas").iterdir()}


def small_shapes_in(corpus):
    def side(name, listing):
        found = re.search(rb" %s=(\d+)" % name, listing)
        return int(found[1]) if found else 1

    shapes = {(side(b"m", listing), side(b"n", listing)) for listing in corpus.values()}
    return {shape for shape in shapes if 1 <= min(shape) and max(shape) <= 12}


@needs_libfuzzer
def test_edge_coverage_arrives_from_an_instrumented_library(tmp_path):
    """That library has an edge for each of 144 small shapes, which no feature tells apart."""
    kept = []
    for blas in (BLAS, COVERED):
        (tmp_path / blas.stem).mkdir()
        kept.append(len(small_shapes_in(corpus_of(fuzz(tmp_path / blas.stem, blas, 8000)))))
    assert 0 < kept[0] < 80
    assert kept[1] > 130


def test_corpus_is_kept_and_a_corrupt_file_is_named(tmp_path):
    first = fuzz(tmp_path, BLAS, 2000)
    before = corpus_of(first)
    assert len(before) > 30
    (first.out / "corpus/gemm-blas/damaged").write_bytes(b"tensorsan 1\nmultiply \x00\xff")
    second = fuzz(tmp_path, BLAS, 2000)
    second.assert_clean()
    assert re.search(r"damaged: line 2: binary data", second.stderr)
    after = corpus_of(second)
    assert before.items() <= after.items()
    assert "damaged" in after


def standalone(folder, target, *flags, fault="", **variables):
    program = BUILD / f"bin/tensorsan-fuzz-{target}"
    if not program.exists():
        pytest.skip("the libFuzzer executables need clang and libpython")
    variables = {**environment(fault), **{name: str(value) for name, value in variables.items()}}
    command = [program, "-seed=1", *flags]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize("target", ["gemm", "descriptors", "programs"])
def test_ordinary_executable_takes_libfuzzer_flags(tmp_path, target):
    tested = {"TENSORSAN_BLAS": BLAS} if target == "gemm" else {"TENSORSAN_TARGET": "planted"}
    done = standalone(tmp_path, target, "-runs=400", **tested)
    assert done.returncode == 0, done.stderr
    features = [int(count) for count in re.findall(r"NEW .* ft: (\d+)", done.stderr)]
    assert features[-1] > features[0] + 30
    assert re.search(r"MS: .*Custom-", done.stderr)
    assert re.search(r"MS: .*CustomCrossOver-", done.stderr)


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("clears_padding", "wrote between the elements of C"),
        ("loads_whole_vector", "AddressSanitizer: SEGV"),
    ],
    ids=["oracle", "sanitizer"],
)
def test_crash_of_an_ordinary_executable_replays(tmp_path, fault, report):
    done = standalone(tmp_path, "gemm", "-runs=100000", fault=fault, TENSORSAN_BLAS=BLAS)
    assert report in done.stderr
    assert done.returncode == 77
    (artifact,) = tmp_path.glob("crash-*")
    assert tensorsan(tmp_path, "replay", artifact, "--blas", BLAS, fault=fault).status == 1
