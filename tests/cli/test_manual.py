"""Runs the manual's shell commands as they are written, in a project that has what they name."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

import known_bugs_page
from catalogue import Unavailable, install
from driver import BUILD, LIBRARIES, PROGRAM, ROOT, environment, write_program

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
PAGES += ["repro/README.md"]
NIGHTLY = "TENSORSAN_ALL_FAULTS" in os.environ

# Commands that another test or recipe runs, since they build, install or take an hour.
RUN_ELSEWHERE = {
    "ci/test": "this is it",
    "ci/nightly": "it runs these tests",
    "ci/self-check": "ci/nightly",
    "ci/repro": "test_repro.py, and ci/nightly",
    "ci/wheel": "test_wheel.py",
    "ci/bench": "test_bench.py",
    "cmake ": "ci/nightly",
    "ctest ": "ci/nightly",
    "pip install": "test_install.py",
    "PYTHON=.venv/bin/python ci/gpu": "it needs a GPU",
    "tensorsan fuzz gemm --target 'kernels.jl": "test_fuzz_kernels.py",
    "tensorsan soak --scheduler": "test_soak.py, which starts a cluster",
}
# The rest must exit 0, unless they end in a comment such as `# exits 1`.
STATUS = {
    "run streams": 2,
    "--target cublas": 2,
    "tensorsan-fuzz-gemm": 77,
}
# Each of these pages opens with commands, and then a block with parts of what they print.
OPEN_WITH_OUTPUT = ["README.md"] + [
    f"docs/{name}.md"
    for name in (
        "architecture calls commands conformance descriptors export findings fuzzing gate gemm "
        "hunting installing julia oracles programs protocols recording soak testing-a-library "
        "threads upstream-bugs verdict"
    ).split()
]
# Only a command's budget and seed are changed. A count tests the same inputs on any machine.
LAUNCHER = f"""#!{sys.executable}
import os, sys
command, *rest = sys.argv[1:]
if "--time" in rest:
    del rest[rest.index("--time") : rest.index("--time") + 2]
budgets = dict.fromkeys(("run", "check", "fuzz", "gate"), "--programs=100")
budgets.update(hunt="--programs=1", soak="--time=1s")
if command in budgets:
    rest = [budgets[command], "--seed=7", *rest]
if sys.argv[0] == "ci/tensorsan":
    os.environ["TENSORSAN_COMMAND"] = sys.argv[0]
os.execv({str(PROGRAM)!r}, ["tensorsan", command, *rest])
"""


def blocks_of(page, language):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    return [block for its_language, block in blocks if its_language == language]


def commands_of(page):
    lines = "".join(blocks_of(page, "sh")).splitlines()
    return [line for line in lines if line and not line.startswith(tuple(RUN_ELSEWHERE))]


def make_project(folder):
    for name in ("ci", "bin", "corpus", "build"):
        (folder / name).mkdir()
    for name in ("ci/tensorsan", "bin/tensorsan"):
        (folder / name).write_text(LAUNCHER)
        (folder / name).chmod(0o755)
    links = {name: sys.prefix for name in (".venv", "old", "new")}
    links["repro"] = ROOT / "repro"
    # A finding names its example by the real path, which a link would put outside the project.
    shutil.copytree(ROOT / "examples", folder / "examples")
    links |= {name: ROOT / "tests/planted_kernels" / name for name in ("kernels.py", "my_matmul.c")}
    links["build/pinned"] = BUILD
    links["libmyblas.so"] = LIBRARIES / "libplanted_blas.so"
    links["libfaulty.so"] = LIBRARIES / "libplanted_blas_long_k.so"
    for name, target in links.items():
        (folder / name).symlink_to(target)
    (folder / "mylib.py").write_text("from planted import from_dlpack\n")
    (folder / "adapter.py").write_text((ROOT / "examples/adapter/producer_only.py").read_text())
    (folder / "train.py").write_text("import numpy\nnumpy.from_dlpack(numpy.ones(3)).sum()\n")
    (folder / "test_train.py").write_text("def test_it_trains():\n    import train\n")
    (folder / "my_bridge.jl").write_text("include(STANDARD_BRIDGE)\n")
    (folder / "wrapper.c").write_text(blocks_of("docs/gemm.md", "c")[0])
    sources = sorted((ROOT / "examples/cpp_library").glob("*.cpp"))
    (folder / "mylib.cpp").write_text("".join(f'#include "{source}"\n' for source in sources))
    write_program(folder, "t0 = create numpy", "t1 = share t0 to=numpy", name="finding.tsn")


def shell(folder, line, *more_path):
    variables = environment(path=ROOT / "harness/python") | {
        "HOME": str(folder),
        "LD_LIBRARY_PATH": str(folder),
        "CPATH": f"{ROOT}/include:{BUILD}/lib/tensorsan/include",
        "PYTEST_PLUGINS": "tensorsan.pytest_plugin",
    }
    path = (folder / "bin", sysconfig.get_path("scripts"), *more_path, variables["PATH"])
    variables["PATH"] = os.pathsep.join(map(str, path))
    done = subprocess.run(line, shell=True, cwd=folder, env=variables, capture_output=True)
    return done.returncode, (done.stdout + done.stderr).decode(errors="replace")


def expected_status(line):
    if stated := re.search(r"# exits (\d+)$", line):
        return int(stated[1])
    return next((STATUS[part] for part in STATUS if part in line), 0)


def assert_shown_in_order(shown, printed):
    """A page may wrap a line, and leave anything out with `...` or between two lines."""
    rest = " ".join(printed.split())
    for part in re.split(r"\.\.\.|\n", shown):
        if words := " ".join(part.split()):
            _, found, rest = rest.partition(words)
            assert found, f"{words}\n{printed}"


def needs_the_pinned_libraries():
    if not (BUILD.parent / "environment/conda-meta").exists():
        pytest.skip("the manual's commands are run in the pinned conda environment")


@pytest.mark.parametrize(
    ("page", "language", "path"),
    [
        ("README.md", "python", "examples/calls_python/rolling.py"),
        ("docs/descriptors.md", "tsn", "examples/programs/forged.tsn"),
        ("docs/oracles.md", "tsn", "repro/torch-resize-after-export/program.tsn"),
        ("docs/protocols.md", "tsn", "examples/programs/arrow_round_trip.tsn"),
        ("docs/programs.md", "tsn", "examples/programs/share_and_drop.tsn"),
    ],
)
def test_a_page_quotes_the_file_that_it_runs(page, language, path):
    assert blocks_of(page, language)[0] in (ROOT / path).read_text()


@pytest.mark.parametrize("page", [page for page in PAGES if commands_of(page)])
def test_commands_work(tmp_path, page):
    needs_the_pinned_libraries()
    make_project(tmp_path)
    more_path = []
    if page == "docs/cuda.md" and os.path.exists("/dev/nvidiactl"):
        pytest.skip("with a GPU, test_gpu.py runs these")
    if page == "docs/julia.md":
        if not NIGHTLY:
            pytest.skip("each start of Julia is slow; set TENSORSAN_ALL_FAULTS=1")
        try:
            (tmp_path / "julia-1.12").symlink_to(install("julia-1.12", BUILD.parent / "versions"))
        except Unavailable as reason:
            pytest.skip(f"no Julia: {reason}")
        more_path = [tmp_path / "julia-1.12/bin"]
    printed = ""
    for line in commands_of(page):
        # An opening example is for a fresh clone, which has no settings.
        if page not in OPEN_WITH_OUTPUT or line not in blocks_of(page, "sh")[0].splitlines():
            (tmp_path / "tensorsan.toml").write_text(blocks_of("docs/gate.md", "toml")[0])
        seeded = line.replace(" -max_total_time=60 ", " -seed=4 -runs=100000 ")
        status, output = shell(tmp_path, seeded, *more_path)
        assert status == expected_status(line), f"{line}\n{output}"
        if status == 2 and page == "docs/cuda.md":
            assert re.search("GPU|CUDA", output), f"{line}\n{output}"
        printed += output
    if page in OPEN_WITH_OUTPUT:
        assert_shown_in_order(blocks_of(page, "")[0], printed)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_links_every_page():
    linked = set(
        re.findall(r"^\| \[.*?\]\((docs/[^)]*)\) \|", (ROOT / "README.md").read_text(), re.M)
    )
    assert linked == {page for page in PAGES if page.startswith("docs/")}


def test_the_table_of_upstream_bugs_is_current():
    is_current = known_bugs_page.PAGE.read_text() == known_bugs_page.current_page()
    assert is_current, "run `python3 repro/known_bugs_page.py`"
