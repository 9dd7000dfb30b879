"""Runs clang-tidy on every file of a build, several files at a time.

Most of clang-tidy's time goes on the standard headers, so files are joined into one translation
unit. If that has any complaint, it is halved, down to single files, whose results stand.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FILES_IN_A_BATCH = 16
# The build notices any missing header but a precompiled one. These give the names of those.
PRECOMPILED = {
    **{name: name for name in "array atomic chrono complex filesystem map optional set".split()},
    **{name: name for name in "span string vector".split()},
    "algorithm": r"ranges::\w+|clamp|(stable_)?sort|\w+_of|\w+_if|\w+_element|find|count|reverse",
    "functional": "function",
    "memory": r"\w+_ptr|make_unique|make_shared",
    "mutex": r"\w*mutex|\w+_lock|lock_guard|call_once",
}
# The name in a declaration that starts in the first column.
DECLARED = re.compile(r"^(?!(?:using )?namespace|TEST)(?=\w)[^(={;\n]*?(\w+) ?(?:[(={;[]|: )", re.M)
CALLED = re.compile(r"(?<![\w.>:])(\w+)\(")


@dataclass
class Batch:
    flags: tuple[str, ...]
    files: list[Path] = field(default_factory=list)
    private_names: set[str] = field(default_factory=set)
    called: set[str] = field(default_factory=set)

    def clashes_with(self, names: set[str], called: set[str]) -> bool:
        return bool(self.private_names & (names | called) or names & self.called)


def flags_of(command: str) -> tuple[str, ...]:
    """Leaves out the precompiled header, which is another clang's, and what shapes only output."""
    unused = r" -Xclang -include(-pch)? -Xclang \S*| -[oc] \S*| -O\d| -fPI[CE]| -D\w+_EXPORTS"
    compiler, *flags = shlex.split(re.sub(unused, "", command))
    # A conda compiler searches its own prefix unasked, and PyTorch's headers are there.
    return (*flags, f"-idirafter{Path(compiler).parents[1]}/include")


def sources_in(compiled: Path) -> list[Path]:
    """CMake compiles the files of a folder through one that includes them."""
    if compiled.parent.name != "Unity":
        return [compiled]
    return [Path(name) for name in re.findall(r'^#include "(.*)"', compiled.read_text(), re.M)]


@cache
def system_headers(file: Path) -> frozenset[str]:
    source = file.read_text()
    found = set(re.findall(r"^#include <(.*)>", source, re.M))
    for name in re.findall(r'^#include "(.*)"', source, re.M):
        for folder in (file.parent, ROOT / "harness", ROOT, ROOT / "include"):
            if (folder / name).exists():
                found |= system_headers(folder / name)
    return frozenset(found)


def private_names(source: str) -> set[str]:
    blocks = re.findall(r"^namespace \{$(.*?)^\}  // namespace$", source, re.M | re.S)
    return {*DECLARED.findall("".join(blocks)), *re.findall(r"^#define (\w+)", source, re.M)}


def may_lack_a_header(file: Path) -> bool:
    source, included = file.read_text(), system_headers(file)
    absent = (names for header, names in PRECOMPILED.items() if header not in included)
    return any(re.search(rf"std::({names})\b", source) for names in absent)


def batches_of(files: dict[Path, tuple[str, ...]], size: int) -> list[Batch]:
    """Joins files whose names do not clash, and that need no other file's includes."""
    kinds: dict[object, list[Batch]] = {}
    for file, flags in sorted(files.items()):
        source = file.read_text()
        names, called = private_names(source), set(CALLED.findall(source))
        # The headers of different processes use some of the same names.
        process = tuple(part in file.parts for part in ("supervisor", "worker", "agent"))
        alike = kinds.setdefault(file if may_lack_a_header(file) else (flags, process), [])
        fitting = (b for b in alike if len(b.files) < size and not b.clashes_with(names, called))
        batch = next(fitting, None)
        if batch is None:
            alike.append(batch := Batch(flags))
        batch.files.append(file)
        batch.private_names |= names
        batch.called |= called
    return [batch for alike in kinds.values() for batch in alike]


def complaints(file: Path, *flags: str) -> str:
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", str(file)]
    done = subprocess.run([*command, "--", *flags], capture_output=True, text=True)
    return done.stdout + done.stderr + f"{file} failed\n" if done.returncode else ""


def check(files: list[Path], flags: tuple[str, ...]) -> str:
    if len(files) == 1:
        return complaints(files[0], *flags)
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        # The text is copied, since some checks pass over included files. The check of repeated
        # includes starts afresh at a macro.
        joined.writelines(f"#define NEXT_FILE\n{file.read_text()}\n" for file in files)
        joined.flush()
        folders = {f"-iquote{file.parent}" for file in files}
        # One file's variables may shadow another's. The build gives the compiler's warnings.
        if not complaints(Path(joined.name), *flags, *sorted(folders), "-w"):
            return ""
    middle = len(files) // 2
    return check(files[:middle], flags) + check(files[middle:], flags)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="only files in these")
    options = parser.parse_args()
    files = {}
    for entry in json.loads((options.build / "compile_commands.json").read_text()):
        for file in sources_in(Path(entry["file"])):
            wanted = any(file.is_relative_to(path.resolve()) for path in options.paths)
            if wanted and file.suffix == ".cpp" and not file.is_relative_to(options.build.parent):
                files[file] = flags_of(entry["command"])
    if not files:
        sys.exit("tidy: the build has no such files")
    batches = batches_of(files, 1 if "TENSORSAN_ALL_FAULTS" in os.environ else FILES_IN_A_BATCH)
    batches.sort(key=lambda batch: -len(batch.files))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        found = "".join(pool.map(lambda batch: check(batch.files, batch.flags), batches))
    sys.exit(found or None)


if __name__ == "__main__":
    main()
