"""The bugs that the tools are compared on: the planted faults, and the real ones of repro/."""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from catalogue import Unavailable, install, load_bugs
from trials import Trial

ROOT = Path(__file__).resolve().parents[1]

# How a real bug shows in a peer's words. A failure that matches none is printed, to be looked at.
PEER_SYMPTOMS = {
    "blis-sgemm-reads-past-c": "sgemm",
    "openblas-gemv-reads-past-x": "[cz](ge|he)mv",
    "numpy-matmul-strided-out": "^product",
    "torch-frombuffer-unpinned": "(changed|crash) in extend",
    "torch-misaligned-kernels": "^crash in (add|fill_) of torch misaligned",
    "torch-negative-bit-export": "^values in .*from_(dlpack|capsule) of torch lazy-negative",
    "torch-negative-stride": "^crash in torch.from_(dlpack|capsule) of numpy negative-stride",
    "torch-refused-resize-keeps-shape": "in resize_ .*refused",
    "torch-resize-after-export": "(changed|crash) in resize_ (?!.*refused)",
    "torch-share-memory-under-view": "(changed|crash) in share_memory_",
}
NEVER = "(?!)"


@dataclass(frozen=True)
class Wanted:
    name: str
    signature: str = ""  # In tensorsan's words; an empty pattern takes any failure.
    symptom: str = ""  # In a peer's.


@dataclass
class Target:
    """One library in one environment, and the bugs that it is known to have."""

    group: str
    command: tuple[str, ...]  # tensorsan's.
    bugs: list[Wanted]
    library: str = ""  # For the Python peers.
    blas: str = ""  # For the Netlib testers.
    python: Path = Path(sys.executable)
    variables: dict[str, str] = field(default_factory=dict)


def _faults(table: str, areas: str = r"\w+") -> list[str]:
    text = (ROOT / "tests" / table).read_text()
    return re.findall(rf'^FAULT\((\w+), "(?:{areas})"', text, re.M)


def planted_targets(build: Path) -> list[Target]:
    """Each library comes first with no fault, where a tool must find nothing."""
    program, libraries = str(build / "bin/tensorsan"), build / "test-libraries"
    blas = str(libraries / "libplanted_blas.so")
    groups = (
        ("planted DLPack", _faults("planted/faults.def"), "check planted".split()),
        (
            "planted descriptors",
            _faults("planted/descriptor_faults.def", "valid"),
            "fuzz dlpack --target planted".split(),
        ),
        ("planted GEMM", _faults("planted_blas/faults.def"), ["fuzz", "gemm", "--blas", blas]),
    )
    return [
        Target(
            group,
            (program, *arguments, "--fail-fast"),
            [Wanted(fault)] if fault else [],
            *(("", blas) if blas in arguments else ("planted", "")),
            variables={"PLANTED_FAULT": fault, "PYTHONPATH": str(libraries)},
        )
        for group, faults, arguments in groups
        for fault in ("", *faults)
    ]


def real_targets(build: Path, environments: Path, names: list[str]) -> list[Target]:
    targets: dict[tuple[str, ...], Target] = {}
    for bug in load_bugs():
        if bug.model or (names and bug.name not in names):
            continue
        case = bug.cases[0]
        try:
            trial = Trial(bug, case, install(case.environment, environments), build)
        except Unavailable as reason:
            print(f"skipped {bug.name}: {reason}", file=sys.stderr)
            continue
        target = Target("real", trial.search_command, [])
        if "--blas" in case.options:
            target.blas = trial.words(case.options)[-1]
        else:
            target.library = "torch" if bug.search == "run" else bug.search.split()[-1]
            target.python = trial.prefix / "bin/python"
        wanted = Wanted(bug.name, bug.signature, PEER_SYMPTOMS.get(bug.name, NEVER))
        targets.setdefault(target.command, target).bugs.append(wanted)
    return list(targets.values())
