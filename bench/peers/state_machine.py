"""Peer: a Hypothesis state machine, with one rule for each operation."""

from collections.abc import Callable
from typing import Any

import hypothesis
from hypothesis import stateful, strategies

from operations import ARGUMENTS, Operation
from pool import Pool

WHICH = strategies.integers(0, 7)


def _rule_for(operation: Operation, name: str) -> Any:
    def step(self: Any, which: int, argument: int) -> None:
        self.pool.apply(operation, which, argument)

    def has_operand(self: Any) -> bool:
        return not operation.takes or bool(self.pool.operands_of(operation))

    step.__name__ = name
    rule = stateful.rule(which=WHICH, argument=strategies.integers(0, ARGUMENTS - 1))
    return stateful.precondition(has_operand)(rule(step))


def run(operations: list[Operation], begin: Callable[[str], bool], seed: int) -> None:
    def start(self: Any) -> None:
        stateful.RuleBasedStateMachine.__init__(self)
        self.pool = Pool(begin)

    def drop(self: Any, which: int) -> None:
        self.pool.drop(which)

    members = {
        "__init__": start,
        "teardown": lambda self: self.pool.finish(),
        "drop": stateful.rule(which=WHICH)(drop),
    }
    for index, operation in enumerate(operations):
        members[f"step_{index}"] = _rule_for(operation, f"step_{index}")
    machine = type("Sharing", (stateful.RuleBasedStateMachine,), members)
    settings = hypothesis.settings(
        max_examples=10**9,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.shrink),
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    stateful.run_state_machine_as_test(hypothesis.seed(seed)(machine), settings=settings)
