"""The bugs that the tools are compared on: the planted faults, and real ones from repro/."""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from catalogue import Bug, Case, Unavailable, load_bugs, prefix_for
from trials import Trial

ROOT = Path(__file__).resolve().parents[1]
REAL, CALLS = "real", "planted calls"
CALLS_SCRIPT = ROOT / "tests/planted_calls/examples.py"

# How a peer words a bug that no fixed version could tell from the others in its library.
PEER_SYMPTOMS = {
    "torch-frombuffer-unpinned": "(changed|crash) in extend",
    "torch-misaligned-kernels": "^crash in (add|fill_) of torch misaligned",
    "torch-negative-bit-export": "^values in .*from_(dlpack|capsule) of torch lazy-negative",
    "torch-negative-stride": "^crash in torch.from_(dlpack|capsule) of numpy negative-stride",
    "torch-refused-resize-keeps-shape": "in resize_ .*refused",
    "torch-resize-after-export": "(changed|crash) in resize_ (?!.*refused)",
    "torch-share-memory-under-view": "(changed|crash) in share_memory_",
}


@dataclass(frozen=True)
class Wanted:
    name: str
    signature: str = ""  # In tensorsan's words; an empty pattern takes any failure.


@dataclass
class Target:
    """One library in one environment, and the bugs that it is known to have."""

    group: str
    command: tuple[str, ...]  # tensorsan's.
    bugs: list[Wanted]
    library: str  # For the Python peers: a module, or the path of a BLAS.
    python: Path = Path(sys.executable)
    variables: dict[str, str] = field(default_factory=dict)
    fixed: dict[str, "Target"] = field(default_factory=dict)  # By the bug that is gone there.

    @property
    def is_blas(self) -> bool:
        return "/" in self.library


def _faults(table: str, areas: str = r"[\w -]+") -> list[str]:
    text = (ROOT / "tests" / table).read_text()
    return re.findall(rf'^FAULT\((\w+), "(?:{areas})"', text, re.M)


def planted_targets(build: Path) -> list[Target]:
    """Each library comes first with no fault, where a tool must find nothing."""
    program, libraries = str(build / "bin/tensorsan"), build / "test-libraries"
    blas = str(libraries / "libplanted_blas.so")
    descriptors = _faults("planted/descriptor_faults.def", "valid")
    calls = ["fuzz", "calls", "planted_calls", "--strict", "--from", str(CALLS_SCRIPT)]
    groups = (
        (CALLS, _faults("planted_calls/faults.def"), "planted_calls", calls),
        ("planted DLPack", _faults("planted/faults.def"), "planted", ["check", "planted"]),
        ("planted descriptors", descriptors, "planted", "fuzz dlpack --target planted".split()),
        (
            "planted GEMM",
            _faults("planted_blas/faults.def"),
            blas,
            ["fuzz", "gemm", "--blas", blas],
        ),
    )
    return [
        Target(
            group,
            (program, *arguments, "--fail-fast"),
            [Wanted(fault)] if fault else [],
            library,
            variables={"PLANTED_FAULT": fault, "PYTHONPATH": str(libraries)},
        )
        for group, faults, library, arguments in groups
        for fault in ("", *faults)
    ]


def _target_for(bug: Bug, case: Case, build: Path, environments: Path) -> Target:
    trial = Trial(bug, case, prefix_for(case, environments), build)
    if "--blas" in case.options:
        return Target(REAL, trial.search_command, [], trial.words(case.options)[-1])
    library = "torch" if bug.search == "run" else bug.search.split()[-1]
    return Target(REAL, trial.search_command, [], library, trial.prefix / "bin/python")


def real_targets(build: Path, environments: Path, names: list[str]) -> list[Target]:
    """The real bugs that have a bug.toml, since that names their fixed versions."""
    targets: dict[tuple[str, ...], Target] = {}
    for bug in load_bugs():
        if bug.model or not bug.signature or (names and bug.name not in names):
            continue
        try:
            affected, *fixed = (_target_for(bug, case, build, environments) for case in bug.cases)
        except Unavailable as reason:
            print(f"skipped {bug.name}: {reason}", file=sys.stderr)
            continue
        target = targets.setdefault(affected.command, affected)
        target.bugs.append(Wanted(bug.name, bug.signature))
        if fixed:
            target.fixed[bug.name] = fixed[-1]
    return list(targets.values())
