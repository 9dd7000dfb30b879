"""Finds the examples to run: those that the user named, or else those that the package ships."""

import importlib.util
import itertools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from tensorsan.recording import opinfo_examples
from tensorsan.recording.examples import Batch
from tensorsan.recording.public_names import PublicNames
from tensorsan.recording.request import RecordingError, Request

TEST_FOLDERS = frozenset({"tests", "test"})
_SKIPPED_FOLDERS = frozenset({"__pycache__", "node_modules", "build", "dist", "site-packages"})
_TEST_FUNCTION = re.compile(rb"^[ \t]*(?:async +)?def +test", re.MULTILINE)
_TEST_DEFINITION = re.compile(rb"^(?:(?:async +)?def +test|class +(?:Test|\w+\(.*TestCase))", re.M)
_RUNS_AS_SCRIPT = re.compile(rb"^if __name__ *==", re.MULTILINE)
_DOCSTRINGS_IN_BATCH = 40
_OPINFOS_IN_BATCH = 20


def is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def files_under(folder: Path, excluded: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".")
            and name not in _SKIPPED_FOLDERS
            and Path(parent, name) != excluded
            and not is_environment(Path(parent, name))
        )
        yield from (Path(parent, name) for name in sorted(files))


def _has_test_name(path: Path) -> bool:
    return path.suffix == ".py" and (path.name.startswith("test_") or path.stem.endswith("_test"))


def example_files(request: Request) -> list[Path]:
    """A folder stands for its test files or, if it has none, for the scripts directly in it."""
    files: list[Path] = []
    for source in request.sources:
        if not source.is_dir():
            if source.suffix not in (".py", ""):
                raise RecordingError(f"{source} is not a Python script, a test file or a folder")
            files.append(source)
            continue
        found = list(filter(_has_test_name, files_under(source, request.folder)))
        not_examples = ("setup", "conftest", "__init__", request.module)
        found = found or [p for p in sorted(source.glob("*.py")) if p.stem not in not_examples]
        if not found:
            raise RecordingError(f"{source} holds no test files and no Python scripts")
        files += found
    return list(dict.fromkeys(files))


def _file_batch(path: Path, base: Path) -> Batch:
    try:
        text = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise RecordingError(f"cannot read {path}: {error.strerror}") from error
    label = str(path.relative_to(base)) if path.is_relative_to(base) else path.name
    if _has_test_name(path):
        is_tests = bool(_TEST_DEFINITION.search(text) or _TEST_FUNCTION.search(text))
    else:
        # A training script may well have a function named `test`.
        is_own_runner = _RUNS_AS_SCRIPT.search(text) or re.search(rb"^test\w*\(", text, re.M)
        is_tests = bool(_TEST_DEFINITION.search(text)) and not is_own_runner
    if not is_tests:
        return Batch("script", label, str(path))
    weight = len(_TEST_FUNCTION.findall(text)) + text.count(b".parametrize(")
    return Batch("pytest", label, str(path), weight=max(1, weight))


def named_batches(request: Request) -> list[Batch]:
    batches = []
    here = Path.cwd()
    for path in example_files(request):
        source = next(source for source in request.sources if path.is_relative_to(source))
        base = here if path.is_relative_to(here) else source.parent
        batches.append(_file_batch(path, base))
        if batches[-1].kind == "pytest" and importlib.util.find_spec("pytest") is None:
            raise RecordingError(
                f"{batches[-1].label} holds tests, but pytest is not installed in {sys.prefix}"
            )
    return batches


def package_folder(module: str) -> Path | None:
    """That of the module if it is a package, or else of the nearest package around it."""
    while module:
        if folders := list(getattr(sys.modules.get(module), "__path__", ())):
            return Path(folders[0]).resolve()
        module = module.rpartition(".")[0]
    return None


def _shipped_tests(request: Request, names: PublicNames, notes: list[str]) -> list[Batch]:
    folder = package_folder(request.module)
    top = package_folder(request.module.partition(".")[0])
    if folder is None or top is None:
        return []
    paths = [
        path
        for path in files_under(folder, request.folder)
        if _has_test_name(path) and TEST_FOLDERS.intersection(path.relative_to(top).parts)
    ]
    if paths and importlib.util.find_spec("pytest") is None:
        notes.append(f"{len(paths)} shipped test files were not run: pytest is not installed")
        return []
    if request.only:
        wanted = {name.rpartition(".")[2].encode() for name in names.functions()}
        mentioning = [p for p in paths if wanted & set(re.findall(rb"\w+", p.read_bytes()))]
        paths = mentioning or paths
    by_folder: dict[Path, list[Batch]] = {}
    for path in paths:
        batch = _file_batch(path, top.parent)
        batch.kind = "pytest"
        by_folder.setdefault(path.parent, []).append(batch)
    # Folders take turns, so that a short time bound still reaches every subpackage.
    return [b for turn in itertools.zip_longest(*by_folder.values()) for b in turn if b]


def _in_batches(kind: str, members: list[str], size: int, weight: int) -> list[Batch]:
    parts = [members[start : start + size] for start in range(0, len(members), size)]
    return [Batch(kind, f"{kind} {part[0]}", "", part, weight * len(part)) for part in parts]


def _opinfos(request: Request, notes: list[str]) -> list[Batch]:
    try:
        operators = opinfo_examples.operators()
    except Exception as error:
        notes.append(f"PyTorch's OpInfo samples were not run: {type(error).__name__}: {error}")
        return []

    def is_wanted(name: str) -> bool:
        function = f"torch.{name}"
        forms = (function, f"torch.{name.lstrip('_')}", f"torch.Tensor.{name}")
        return function.startswith(f"{request.module}.") and any(map(request.selects, forms))

    wanted = [key for key, operator in operators.items() if is_wanted(operator.name)]
    return _in_batches("opinfo", wanted or list(operators), _OPINFOS_IN_BATCH, weight=8)


def shipped_batches(
    request: Request, names: PublicNames, docstrings: dict[str, str], notes: list[str]
) -> list[Batch]:
    wanted = {name.rpartition(".")[2] for name in names.functions()}
    described = [
        name
        for name, text in docstrings.items()
        if not request.only or wanted.intersection(re.findall(r"\w+", text))
    ]
    return [
        *(_opinfos(request, notes) if request.module.partition(".")[0] == "torch" else ()),
        *_in_batches("docstrings", described, _DOCSTRINGS_IN_BATCH, weight=1),
        *_shipped_tests(request, names, notes),
    ]


def is_example_file(request: Request, batch: Batch, path: Path) -> bool:
    """Whether calls in an imported file count: it is the example, or a helper of the examples."""
    if "/site-packages/" in str(path) and "test" not in str(path):
        return str(path) == batch.path  # Most imports end here, and resolving a path is slow.
    path = path.resolve()
    if str(path) == batch.path:
        return True
    package = request.module.partition(".")[0]
    top = package_folder(package)
    if top is not None and path.is_relative_to(top):
        inside = path.relative_to(top)
        return bool(TEST_FOLDERS.intersection(inside.parts)) or inside.stem.endswith("testutils")
    if (
        not batch.path
        or "site-packages" in path.parts
        or path.is_relative_to(sys.base_prefix + "/lib")
    ):
        return False
    folders = [Path(batch.path).parent, *filter(Path.is_dir, request.sources)]
    return path.name == "conftest.py" or any(map(path.is_relative_to, folders))
