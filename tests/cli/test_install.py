"""Installations work away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from driver import BUILD, ROOT

CMAKE = Path(sys.executable).with_name("cmake")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_cmake_install_gives_the_program_the_header_and_a_package(tmp_path):
    run(CMAKE, "--install", BUILD, "--prefix", "prefix", cwd=tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.21)
project(user CXX)
set(CMAKE_CXX_STANDARD 20)
find_package(tensorsan 0.1 REQUIRED)
file(GLOB sources "{ROOT}/examples/cpp_library/*.cpp")
add_library(user MODULE ${{sources}})
target_link_libraries(user PRIVATE tensorsan::library)
add_custom_target(check ALL COMMAND tensorsan::tensorsan check $<TARGET_FILE:user> --programs 50)
""")
    ninja = f"-DCMAKE_MAKE_PROGRAM={CMAKE.with_name('ninja')}"
    run(
        CMAKE,
        "-B",
        "user",
        "-GNinja",
        ninja,
        f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix",
        cwd=tmp_path,
    )
    assert "0 new" in run(CMAKE, "--build", "user", cwd=tmp_path)


@pytest.mark.skipif(
    "TENSORSAN_PIP" not in os.environ, reason="it builds thrice; set TENSORSAN_PIP=1"
)
@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_pip_install_runs_with_only_numpy(tmp_path, form):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    python = tmp_path / "venv/bin/python"
    run(python, "-m", "pip", "install", "numpy", "build", cwd=tmp_path)
    requirement = f"git+{ROOT.as_uri()}"
    if form != "git":
        run(python, "-m", "build", f"--{form}", "--outdir", "dist", ROOT, cwd=tmp_path)
        (requirement,) = (tmp_path / "dist").iterdir()
    run(python, "-m", "pip", "install", requirement, cwd=tmp_path)
    output = run(python.with_name("tensorsan"), "run", "--programs", "300", cwd=tmp_path)
    assert "sanitizer: address" in output
    assert "skipped torch" in output
