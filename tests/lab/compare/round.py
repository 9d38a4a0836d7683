# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Our driver's one turn at a round of "make compare", and the report of what it did worse."""

from dataclasses import dataclass

from .judge import ONE_WAY, Difference, Record, judge
from .plan import NODES, Plan
from .probe import Observation, observe
from .record import FAILURES, Player, stock_record
from .stage import Stage

# The stock driver differs from itself, by its timers' phases and its races with the SM.
STOCK_TAKES = 4
RECENT_STEPS = 12
JOURNAL_LINES = 25
MOST_DIFFERENCES = 12  # that one report lists


@dataclass(frozen=True)
class _Scene:
    """How things stood after a step."""

    faults: list[str]
    journals: dict[tuple[str, str], list[str]]  # by node and interface


class Round:
    def __init__(self, title: str, plan: Plan, stock: Record) -> None:
        self.title = title
        self.plan = plan
        self.stock = stock
        self.ours: list[Observation] = []
        self.differences: list[Difference] = []
        self.by_chance: list[Difference] = []  # one-way, or not borne out by another take
        self._history: list[str] = []
        self._scenes: dict[int, _Scene] = {}  # by step

    @property
    def kinds(self) -> list[str]:
        return sorted({each.kind for each in self.differences})

    def play(self, player: Player) -> None:
        try:
            with player.stage(self.plan) as stage:
                while len(self.ours) < len(self.stock):
                    self._step(stage)
        except FAILURES as error:
            self.differences.append(Difference(len(self._history), "failure", "", str(error)))

    def _step(self, stage: Stage) -> None:
        step, began = self.plan.steps[len(self.ours)], stage.guest.now()
        self._history.append(f"[{began:11.6f}] {len(self.ours) + 1}: {step}")
        stage.take(step)
        self.ours.append(observe(stage))
        verdict = judge(self.stock, self.ours)
        self.by_chance += [each for each in verdict if each.kind == ONE_WAY]
        if found := [each for each in verdict if each.kind != ONE_WAY]:
            self.differences += found
            self._scenes[len(self.ours)] = _Scene(
                [*map(str, stage.faults)],
                {key: _excerpt(stage.interface(*key).journal(), began) for key in stage.ifindexes})

    def rule_out_chance(self, stock_player: Player) -> None:
        """Keep the differences in which the stock driver does better every time."""
        for take in range(1, STOCK_TAKES):
            if self.kinds in ([], ["failure"]):
                return
            stock = stock_record(stock_player, self.plan, take)
            self.by_chance += [each for each in self.differences if self._refutes(stock, each)]
            self.differences = [each for each in self.differences if each not in self.by_chance]

    def _refutes(self, stock: Record, found: Difference) -> bool:
        return (found.kind != "failure" and found.step <= len(stock)
                and found not in judge(stock, self.ours[:found.step]))

    def report(self) -> str:
        """A difference tends to last, so this has only the first step with each kind."""
        firsts = {each.kind: each.step for each in reversed(self.differences)}
        return "".join(self._describe(step, kind) for kind, step in reversed(firsts.items()))

    def _describe(self, step: int, kind: str) -> str:
        found = [each for each in self.differences if (each.step, each.kind) == (step, kind)]
        sections = {
            "HCAs": [", ".join(map(" ".join, zip(NODES, self.plan.profiles)))],
            "Opening": [", ".join(map(str, self.plan.opening))],
            "Recent steps": self._history[:step][-RECENT_STEPS:],
            f"Differences ({len(found)})": [*map(str, found[:MOST_DIFFERENCES])]}
        if scene := self._scenes.get(step):
            sections["Standing faults"] = scene.faults
            sections |= {f"Journal of {name} on {node}": lines
                         for (node, name), lines in sorted(scene.journals.items())
                         if any(node in each.nodes for each in found)}
        return f"\n=== {self.title}, step {step}: {kind}\n" + "".join(
            "\n  ".join([f"{heading}:", *(lines or ["none"])]) + "\n"
            for heading, lines in sections.items())


def _excerpt(journal: str, began: float) -> list[str]:
    """From the start of the step, since retries soon fill the rest, or else the latest."""
    lines = journal.splitlines()
    earlier = sum(float(line[1:].partition("]")[0]) < began for line in lines)
    return lines[:earlier + JOURNAL_LINES][-JOURNAL_LINES:]
