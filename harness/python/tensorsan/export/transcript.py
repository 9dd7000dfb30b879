"""Reads the transcript that worker/transcript/transcript.hpp describes."""

import ast
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

NATIVE = "native"  # tensorsan's own C++ runtime, and what the executor does to any object.
SUPPORT = "support"  # The functions of _support.py.


@dataclass(eq=False)
class Handle:
    number: int
    runtime: str
    sort: str
    addresses: list[int]

    @property
    def name(self) -> str:
        return f"t{self.number}"


class CallbackArgument:
    """What the running callback was called with."""


@dataclass(eq=False)
class Call:
    runtime: str
    method: str
    # Each is a Handle, the Call that gave it, a CallbackArgument or plain data.
    arguments: list[Any]
    status: str = "running"  # Or "returned" or "raised". The process ended in a running one.
    result: dict[str, Any] = field(default_factory=dict)
    handle: Handle | None = None  # Set if its result became the step's.
    inner: list["Call"] = field(default_factory=list)


@dataclass(eq=False)
class Step:
    """One run of a step. Each release of a handle after the last step is one too, of index -1."""

    index: int
    operands: list[Handle] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    result: Handle | None = None
    keeps_result: bool = True
    subject: Handle | None = None  # The handle that `expected` is about, if the worker said.
    expected: dict[str, Any] | None = None  # The dtype, shape and values that the model expects.
    # As the program has them.
    result_number: int = -1
    thread: str = "main"
    effect: str = "uses"
    fail_allocation: int = 0
    collect_at: int = 0


@dataclass
class Check:
    """The objection of an oracle."""

    assertion: str
    step: Step | None  # None if it came when every handle was gone.
    victim: Handle | None


class Transcript:
    def __init__(self, text: str) -> None:
        # A worker that crashed may have left half a line.
        header, *events = (json.loads(line) for line in text.split("\n")[:-1])
        self.repeats: int = header["repeats"]
        self.steps: list[Step] = []
        self.bodies: dict[int, list[list[Step]]] = {}  # Each call of each callback.
        self.check: Check | None = None
        self._program: list[dict[str, Any]] = header["steps"]
        self._handles: dict[int, Handle] = {}
        self._open: list[Step | Call | tuple[list[Step], Any]] = []
        for event in _of_the_failing_process(events):
            getattr(self, "_on_" + event["event"])(event)

    def all_steps(self) -> Iterator[Step]:
        yield from self.steps
        yield from (step for runs in self.bodies.values() for run in runs for step in run)

    def all_calls(self) -> Iterator[Call]:
        return (call for step in self.all_steps() for call in step.calls)

    @property
    def is_threaded(self) -> bool:
        return any(step.thread != "main" for step in self.steps)

    @property
    def is_complete(self) -> bool:
        """Whether the run got past its last step."""
        is_in_a_step = self.check.step if self.check else self._running_step()
        return not is_in_a_step

    def start_of_race(self) -> int:
        """From this step on each thread has handles of its own, so all can start at once."""
        steps = [step for step in self.steps if step.index >= 0]

        def must_precede(early: Step, late: Step) -> bool:
            shares = bool(early.operands) and early.operands[0] in late.operands
            alters = early.effect != "uses" or late.effect != "uses"
            return early.thread != late.thread and (
                early.result in late.operands or shares & alters
            )

        waits = (
            at + 1
            for at, early in enumerate(steps)
            if any(must_precede(early, late) for late in steps[at + 1 :])
        )
        return max(waits, default=0)

    def _running_step(self) -> Step | None:
        return next((each for each in reversed(self._open) if isinstance(each, Step)), None)

    def _on_step(self, event: dict[str, Any]) -> None:
        fields = dict(self._program[event["index"]])
        fields["operands"] = [self._handles[n] for n in fields["operands"] if n in self._handles]
        step = Step(event["index"], **fields)
        in_body = self._open[-1] if self._open else None
        (in_body[0] if isinstance(in_body, tuple) else self.steps).append(step)
        self._open.append(step)

    def _on_body(self, event: dict[str, Any]) -> None:
        run: list[Step] = []
        self.bodies.setdefault(event["callback"], []).append(run)
        self._open.append((run, event["argument"]))

    def _on_call(self, event: dict[str, Any]) -> None:
        call = Call(
            event["runtime"], event["method"], list(map(self._resolved, event["arguments"]))
        )
        outer = self._open[-1] if self._open else None
        if isinstance(outer, Step):
            outer.calls.append(call)
        elif isinstance(outer, Call):
            outer.inner.append(call)
        elif (call.runtime, call.method) == (NATIVE, "release") and call.arguments[0]:
            self.steps.append(Step(-1, [call.arguments[0]], [call]))
        self._open.append(call)

    def _on_end(self, event: dict[str, Any]) -> None:
        ended = self._open.pop()
        if isinstance(ended, Call):
            ended.status, ended.result = event["status"], event["result"] or {}
        elif isinstance(ended, Step) and ended.effect == "ends":
            for handle in ended.operands[:1]:
                handle.addresses = []  # Other objects may get them.

    def _on_result_dropped(self, event: dict[str, Any]) -> None:
        if step := self._running_step():
            step.keeps_result = False

    def _on_result(self, event: dict[str, Any]) -> None:
        step = self._running_step()
        addresses = event["object"]["addresses"]
        if step:
            handle = Handle(step.result_number, event["runtime"], event["sort"], addresses)
            self._handles.pop(handle.number, None)
            step.result = self._handles[handle.number] = handle
            # The native runtime does not note its results: each is that of its last call.
            if call := _maker_of(addresses, step) or next(reversed(step.calls), None):
                call.handle = handle

    def _on_expected(self, event: dict[str, Any]) -> None:
        if step := self._running_step():
            step.expected, step.subject = event["contents"], self._resolved(event["subject"])

    def _on_check(self, event: dict[str, Any]) -> None:
        victim = self._handles.get(event["victim"])
        runs = [step for step in self.all_steps() if step.index == event["step"]]
        is_in_a_step = runs and (event["step"] >= 0 or victim)
        self.check = Check(event["assertion"], runs[-1] if is_in_a_step else None, victim)

    def _resolved(self, value: Any) -> Any:
        if not isinstance(value, dict) or "addresses" not in value:
            return value
        # The first address is the most specific: two handles may hold one Python object.
        address = value["addresses"][0]
        step = self._running_step()
        for handle in [step.result, *step.operands] if step else ():
            if handle and address in handle.addresses:
                return handle
        if "literal" in value:
            return ast.literal_eval(value["literal"])
        if step and (call := _maker_of([address], step)):
            return call
        for each in self._open:
            if isinstance(each, tuple) and each[1] and address in each[1]["addresses"]:
                return CallbackArgument()
        # An address may have been used again, so the newest comes first.
        known = (each for each in reversed(self._handles.values()) if address in each.addresses)
        # Anything else is a Python wrapper that the worker put around a C++ operand.
        return next(known, step.operands[0] if step and step.operands else None)


def _maker_of(addresses: list[int], step: Step) -> Call | None:
    for call in reversed(step.calls):
        if set(addresses) & set(call.result.get("addresses", ())):
            return call
    return None


def _of_the_failing_process(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """After a `fork` both processes write. The parent waits, and goes on if the child passed."""
    children = [at for at, event in enumerate(events) if "in_child" in event]
    parents = [event for event in events if "in_child" not in event]
    if not children or sum("in_child" not in event for event in events[children[-1] :]) > 1:
        return parents
    forked = max(
        at for at, event in enumerate(events[: children[0]]) if event.get("method") == "fork"
    )
    return events[: forked + 1] + [events[at] for at in children]
