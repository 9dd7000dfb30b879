"""What the supervisor asks to have recorded."""

import json
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path


class RecordingError(Exception):
    """Nothing can be recorded. The message is for the user."""


@dataclass(frozen=True)
class Request:
    module: str
    sources: tuple[Path, ...]
    only: tuple[str, ...]
    folder: Path
    seconds: float
    jobs: int

    @staticmethod
    def parse(text: str) -> "Request":
        fields = json.loads(text)
        request = Request(
            module=fields["module"],
            sources=tuple(dict.fromkeys(Path(source).resolve() for source in fields["sources"])),
            only=tuple(fields["only"]),
            folder=Path(fields["folder"]).resolve(),
            seconds=fields["seconds"],
            jobs=max(1, fields["jobs"]),
        )
        if not all(part.isidentifier() for part in request.module.split(".")):
            raise RecordingError(
                f"{request.module!r} is not a module's name; give it as `import` would take it"
            )
        for source in request.sources:
            if not source.exists():
                raise RecordingError(f"{source} does not exist")
        return request

    def selects(self, function: str) -> bool:
        return not self.only or any(fnmatchcase(function, glob) for glob in self.only)
