"""All that a recording has gathered so far. A later run goes on from it."""

import re
from dataclasses import dataclass, field

from tensorsan.recording.examples import Batch

_MOST_NOTES = 12
_MOST_FAILURES = 3
_MOST_CRASHES = 100


@dataclass
class Progress:
    batches: list[Batch] = field(default_factory=list)
    public: list[str] = field(default_factory=list)
    unrecorded: dict[str, str] = field(default_factory=dict)
    crashes: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_named_examples: bool = False
    # Examples that the user named, or a whole kind of shipped ones, need something to be installed.
    lacks_modules: bool = False
    run: int = 0
    failed: int = 0
    stopped: int = 0
    seconds: float = 0

    @property
    def left(self) -> int:
        return sum(batch.left for batch in self.batches)

    def note_failure(self, origin: str, message: str) -> None:
        """Keeps the first few failures, and one for each module that examples could not import."""
        self.failed += 1
        if missing := re.search(r"No module named '(\w+)'", message):
            self.lacks_modules |= self.has_named_examples
            note = f"some examples need {missing[1]}, which is not installed"
            if note not in self.notes and len(self.notes) < _MOST_NOTES:
                self.notes.append(note)
        elif sum(" failed: " in note for note in self.notes) < _MOST_FAILURES:
            self.notes.append(f"{origin} failed: {message}")

    def note_crash(self, origin: str, signal: str) -> None:
        self.failed += 1
        if len(self.crashes) < _MOST_CRASHES:
            self.crashes.append({"origin": origin, "signal": signal})
