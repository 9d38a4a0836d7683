# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""make compare: the same rounds under the stock driver and ours. See Documentation/lab.md."""

import argparse
import contextlib
import sys
from dataclasses import dataclass

from . import host, kernels
from .compare_judge import Difference, Record, judge
from .compare_plan import NODES, Plan, plan
from .compare_probe import Observation, observe
from .compare_record import FAILURES, Player, stock_record
from .compare_stage import Stage
from .image import Image

ROUND_STEPS = 50
RECENT_STEPS = 12
JOURNAL_LINES = 25
MOST_DIFFERENCES = 12  # that one report lists


@dataclass
class Tally:
    steps: int = 0
    stock_flows: int = 0
    our_flows: int = 0
    stock_requests: int = 0
    our_requests: int = 0

    def add(self, stock: Record, ours: Record) -> None:
        self.steps += len(ours)
        self.stock_flows += sum(len(each.arrivals) for each in stock[:len(ours)])
        self.our_flows += sum(len(each.arrivals) for each in ours)
        if ours:
            self.stock_requests += stock[len(ours) - 1].all_requests
            self.our_requests += ours[-1].all_requests

    def __str__(self) -> str:
        return (f"{self.steps} steps compared. Flows passed: stock {self.stock_flows}, ours "
                f"{self.our_flows}. SA requests: stock {self.stock_requests}, ours "
                f"{self.our_requests}.")


class Round:
    """Our driver's turn at a plan, judged step by step while its journals still tell why."""

    def __init__(self, title: str, plan: Plan, stock: Record) -> None:
        self.title = title
        self.plan = plan
        self.stock = stock
        self.ours: list[Observation] = []
        self.findings: list[str] = []  # their kinds
        self._history: list[str] = []

    def play(self, player: Player) -> None:
        try:
            with player.stage(self.plan) as stage:
                for number, step in enumerate(self.plan.steps[:len(self.stock)], 1):
                    began = stage.guest.now()
                    self._history.append(f"[{began:11.6f}] {number}: {step}")
                    stage.take(step)
                    self.ours.append(observe(stage))
                    self._judge(stage, began)
        except FAILURES as error:
            self._report("failure", {"Failure": str(error).splitlines()})

    def _judge(self, stage: Stage, began: float) -> None:
        """A difference tends to last, so only a round's first of each kind is reported."""
        found = judge(self.stock, self.ours)
        for kind in sorted({each.kind for each in found} - set(self.findings)):
            alike = [each for each in found if each.kind == kind]
            self._report(kind, _evidence(stage, alike, began))

    def _report(self, kind: str, evidence: dict[str, list[str]]) -> None:
        self.findings.append(kind)
        sections = {"HCAs": [", ".join(map(" ".join, zip(NODES, self.plan.profiles)))],
                    "Opening": [", ".join(map(str, self.plan.opening))],
                    "Recent steps": self._history[-RECENT_STEPS:]} | evidence
        print(f"\n=== {self.title}, step {len(self._history)}: {kind}")
        for heading, lines in sections.items():
            print(f"{heading}:", *lines or ["none"], sep="\n  ", flush=True)


def _excerpt(journal: str, began: float) -> list[str]:
    """From the start of the step, since retries soon fill the rest, or else the latest."""
    lines = journal.splitlines()
    earlier = sum(float(line[1:].partition("]")[0]) < began for line in lines)
    return lines[:earlier + JOURNAL_LINES][-JOURNAL_LINES:]


def _evidence(stage: Stage, found: list[Difference], began: float) -> dict[str, list[str]]:
    listed = [each.text for each in found[:MOST_DIFFERENCES]]
    more = [f"and {len(found) - len(listed)} more"] if len(found) > len(listed) else []
    nodes = {node for each in found for node in each.nodes}
    journals = {f"Journal of {name} on {node}":
                _excerpt(stage.interface(node, name).journal(), began)
                for node, name in sorted(stage.ifindexes) if node in nodes}
    return {"Standing faults": [*map(str, stage.faults)], "Differences": listed + more} | journals


def compare(plans: dict[str, Plan], kernel: str = "6.12") -> list[Round]:
    """Plans go by title. Each driver has a guest of its own, so neither inherits damage."""
    image = Image(kernels.get(kernel), ["ibfabric", "ib_ipoib"])
    rounds = []
    with contextlib.closing(Player(image, "stock")) as player:
        for title, each in plans.items():
            rounds.append(Round(title, each, stock_record(player, each)))
            host.say(f"{title}: {len(rounds[-1].stock)} steps recorded under the stock driver")
    with contextlib.closing(Player(image, "ours")) as player:
        for turn in rounds:
            turn.play(player)
            host.say(f"{turn.title}: {', '.join(turn.findings) or 'clean'}")
    return rounds


def _plans(seed: int, steps: int, only: int | None) -> dict[str, Plan]:
    lengths = {only: min(steps, ROUND_STEPS)} if only is not None else {
        number: min(steps - done, ROUND_STEPS)
        for number, done in enumerate(range(0, steps, ROUND_STEPS), 1)}
    return {f"SEED={seed} ROUND={number}": plan(seed, number, length)
            for number, length in lengths.items()}


def _conclude(rounds: list[Round]) -> int:
    tally = Tally()
    for turn in rounds:
        tally.add(turn.stock, turn.ours)
    print(f"\n{tally}")
    worse = [turn for turn in rounds if turn.findings]
    for turn in worse:
        print(f"Worse in {', '.join(turn.findings)}: make compare {turn.title}")
    # Otherwise a broken lab, in which nothing works for either driver, would pass.
    if not worse and (2 * tally.steps < sum(len(turn.plan.steps) for turn in rounds)
                      or not tally.stock_flows):
        raise host.LabError("the stock driver did too little to compare with")
    if not worse:
        print("Never worse than the stock driver.")
    return 1 if worse else 0


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(prog="compare")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--steps", type=_positive, default=2000)
    parser.add_argument("--round", type=_positive, help="play only this one")
    parser.add_argument("--kernel", choices=kernels.NAMES, default="6.12")
    arguments = parser.parse_args()
    plans = _plans(arguments.seed, arguments.steps, arguments.round)
    return _conclude(compare(plans, arguments.kernel))


if __name__ == "__main__":
    sys.exit(host.exit_status(main))
