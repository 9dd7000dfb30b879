"""What the worker calls, in a process of its own, to turn a transcript into source code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorsan.adapter import Adapter
from tensorsan.export import Unsupported
from tensorsan.export.cpp_script import CppWriter
from tensorsan.export.definitions import Definitions
from tensorsan.export.julia_lines import JULIA
from tensorsan.export.lines import failing_line
from tensorsan.export.python_script import RACES, PythonWriter
from tensorsan.export.python_steps import Style
from tensorsan.export.transcript import Transcript

# The shortest script comes first.
_STYLES = (Style(), Style(is_exact=True), Style(is_exact=True, is_verbatim=True))
_ABOUT_THREADS = (
    "tensorsan forces the order of the threads. The script can only start them together, "
    f"{RACES} times, and so may miss the fault."
)


def render(request: bytes, loaded: list[Adapter]) -> str:
    """The request and the answer are JSON, as supervisor/listing/rendering.cpp has them."""
    asked = json.loads(request)
    try:
        if asked["wants"] == "preamble":
            return json.dumps({"preamble": Definitions([]).preamble(asked["code"])})
        transcript = Transcript(Path(asked["transcript"]).read_text())
        adapters = {adapter.name: adapter for adapter in loaded}
        write = _listing if asked["wants"] == "listing" else _scripts
        return json.dumps(write(transcript, adapters, asked))
    except Unsupported as reason:
        return json.dumps({"obstacle": str(reason)})
    # An adapter is arbitrary code. A finding must not be lost because it cannot be shown as such.
    except Exception as error:
        return json.dumps({"obstacle": f"writing it failed with {type(error).__name__}: {error}"})


def _c_library(transcript: Transcript, paths: Mapping[str, str]) -> str | None:
    used = {call.runtime for call in transcript.all_calls()} & set(paths)
    if len(used) > 1:
        raise Unsupported("it uses two C libraries")
    return next(iter(used), None)


def _listing(
    transcript: Transcript, adapters: Mapping[str, Adapter], asked: dict[str, Any]
) -> dict[str, Any]:
    kind, step = asked["kind"], asked["step"]
    if library := _c_library(transcript, asked["c_libraries"]):
        language, lines = "cpp", CppWriter(transcript, library, kind, False).listing(step)
    else:
        language = JULIA if any(c.runtime == JULIA for c in transcript.all_calls()) else "python"
        lines = PythonWriter(transcript, adapters, kind, Style(is_listing=True)).listing(step)
    is_after_all = transcript.check is not None and transcript.check.step is None
    failing = failing_line(lines, None if is_after_all else step)
    shown = [[line.text, line.step, at == failing] for at, line in enumerate(lines)]
    return {"language": language, "lines": shown}


def _scripts(
    transcript: Transcript, adapters: Mapping[str, Adapter], asked: dict[str, Any]
) -> dict[str, Any]:
    kind, remarks = asked["kind"], [_ABOUT_THREADS] * transcript.is_threaded
    if library := _c_library(transcript, asked["c_libraries"]):
        path = asked["c_libraries"][library]
        codes = [
            CppWriter(transcript, library, kind, exact).script(path) for exact in (False, True)
        ]
        return {"language": "cpp", "scripts": list(dict.fromkeys(codes)), "remarks": remarks}
    writers = [PythonWriter(transcript, adapters, kind, style) for style in _STYLES]
    scripts = dict.fromkeys(writer.script() for writer in writers)
    remarks += writers[0].remarks()
    return {"language": "python", "scripts": list(scripts), "remarks": remarks}
