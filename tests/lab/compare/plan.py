# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The steps of a round of "make compare". They depend on the seed and the round's number alone."""

import random
from dataclasses import dataclass, replace
from typing import Callable

from lab.net.fabric import PROFILES

NODES = ("a", "b", "c")
PARENT, CHILD = "ib0", "child"
GROUPS = ("239.1.2.3", "ff05::1:3")
CROWD = "239.9.0.1"  # the first of many groups, which are joined and left together
SA_FAULTS = ("silent", "silent", "busy", "slow", "refuses joins", "refuses paths")
IDLE_SECONDS = (45, 100, 100, 100, 200, 200, 300, 700)  # the longest outlasts a learned path MTU
LIFT_CHANCE = 0.18  # of a step, for each fault that stands


@dataclass(frozen=True)
class Step:
    """The action is a method of compare_stage.Stage, and the arguments are its own."""

    action: str
    arguments: tuple[str | int, ...] = ()
    lifts: bool = False  # whether it ends the fault that the same step without this began

    def __str__(self) -> str:
        return " ".join(["lift"] * self.lifts + [self.action, *map(str, self.arguments)])


@dataclass(frozen=True)
class Plan:
    profiles: tuple[str, ...]  # of the nodes' HCAs, or their model if they are cards
    opening: tuple[Step, ...]  # the settings with which the round starts
    steps: tuple[Step, ...]


def step(action: str, *arguments: str | int) -> Step:
    return Step(action, arguments)


def lift(fault: Step) -> Step:
    return replace(fault, lifts=True)


DEAD_SM = step("kill_sm")

# A choice gives None if it makes no sense as things stand.
Choice = Callable[["_Planner", str], Step | None]
WEIGHTS: dict[Choice, float] = {}


def choice(weight: float) -> Callable[[Choice], Choice]:
    def register(function: Choice) -> Choice:
        WEIGHTS[function] = weight
        return function
    return register


def plan(seed: int, number: int, length: int, connects: bool = True) -> Plan:
    """A shorter round is the start of a longer one. Unless it connects, the mode is datagram."""
    planner = _Planner(random.Random(f"{seed}/{number}"), connects)
    profiles = tuple(planner.rng.choice(PROFILES) for _ in NODES)
    opening = tuple(planner.opening())
    # Nothing is known of a peer before the first probe, so that comes before any fault.
    return Plan(profiles, opening, (step("idle", 0), *(planner.next() for _ in range(length - 1))))


class _Planner:
    """Keeps track of what its steps have done, so that each can be carried out."""

    def __init__(self, rng: random.Random, connects: bool) -> None:
        self.rng = rng
        self.connects = connects
        self.faults: list[Step] = []
        self.children: set[str] = set()
        self.connected: set[tuple[str, str]] = set()
        self.members: set[tuple[str, str, str]] = set()
        self.first_sm_rules = True

    def opening(self) -> list[Step]:
        rng = self.rng
        steps = [self.child(node) for node in NODES if rng.random() < 0.7]
        for node in NODES:
            for name in self._interfaces(node):
                steps += [self._switch_mode(node, name)] if rng.random() < 0.5 else []
                steps += [self._switch_member(node, name, group)
                          for group in GROUPS if rng.random() < 0.5]
        return [chosen for chosen in steps if chosen]

    def next(self) -> Step:
        if self.rng.random() < LIFT_CHANCE * len(self.faults):
            return lift(self.faults.pop(self.rng.randrange(len(self.faults))))
        while True:
            choose, = self.rng.choices(list(WEIGHTS), list(WEIGHTS.values()))
            if chosen := choose(self, self.rng.choice(NODES)):
                return chosen

    def _fault(self, action: str, *arguments: str) -> Step | None:
        fault = step(action, *arguments)
        if fault in self.faults:
            return None
        self.faults.append(fault)
        return fault

    def _interfaces(self, node: str) -> list[str]:
        return [PARENT, CHILD] if node in self.children else [PARENT]

    def _interface(self, node: str) -> str:
        return self.rng.choice(self._interfaces(node))

    def _switch_mode(self, node: str, name: str) -> Step | None:
        if not self.connects:
            return None
        self.connected ^= {(node, name)}
        return step("mode", node, name,
                    "connected" if (node, name) in self.connected else "datagram")

    def _switch_member(self, node: str, name: str, group: str) -> Step:
        self.members ^= {(node, name, group)}
        return step("join" if (node, name, group) in self.members else "leave", node, name, group)

    @choice(7)
    def kill_sm(self, node: str) -> Step | None:
        self.first_sm_rules = True  # it is the one that comes back
        return self._fault(DEAD_SM.action)

    @choice(9)
    def upset_sa(self, node: str) -> Step | None:
        return self._fault("upset_sa", self.rng.choice([node, "all"]), self.rng.choice(SA_FAULTS))

    @choice(10)
    def cut_off(self, node: str) -> Step | None:
        return self._fault(self.rng.choice(["cable_out", "silence", "down"] * 3 + ["stall"]), node)

    @choice(4)
    def repartition(self, node: str) -> Step | None:
        return self._fault(*self.rng.choice([("expel", node), ("expel", "all"), ("limit", node)]))

    @choice(12)
    def idle(self, node: str) -> Step | None:
        return step("idle", self.rng.choice(IDLE_SECONDS))

    @choice(7)
    def mode(self, node: str) -> Step | None:
        return self._switch_mode(node, self._interface(node))

    @choice(4)
    def mtu(self, node: str) -> Step | None:
        name = self._interface(node)
        large = [4000, 9000, 65520] if (node, name) in self.connected else []
        return step("mtu", node, name, self.rng.choice([1500, 2044, *large]))

    @choice(4)
    def bounce(self, node: str) -> Step | None:
        if step("down", node) in self.faults:
            return None
        return step("bounce", node, self._interface(node))

    @choice(9)
    def join_or_leave(self, node: str) -> Step | None:
        return self._switch_member(node, self._interface(node), self.rng.choice([*GROUPS, CROWD]))

    @choice(3)
    def child(self, node: str) -> Step | None:
        self.children ^= {node}
        self.connected -= {(node, CHILD)}
        self.members = {member for member in self.members if member[:2] != (node, CHILD)}
        return step("add_child" if node in self.children else "delete_child", node)

    @choice(5)
    def flush_neighbours(self, node: str) -> Step | None:
        return step("flush_neighbours", self.rng.choice([node, "all"]))

    @choice(5)
    def reregister(self, node: str) -> Step | None:
        return step("reregister", self.rng.choice([node, "all"]))

    @choice(2)
    def replug(self, node: str) -> Step | None:
        return None if step("cable_out", node) in self.faults else step("replug", node)

    @choice(1.5)
    def reboot_switch(self, node: str) -> Step | None:
        return step("reboot_switch")

    @choice(4)
    def restart_sm(self, node: str) -> Step | None:
        if DEAD_SM in self.faults:
            return None
        self.first_sm_rules = True
        return step("restart_sm", self.rng.choice(["alike", "alike", "new MLIDs", "new Q_Key"]))

    @choice(3)
    def hand_over(self, node: str) -> Step | None:
        if DEAD_SM in self.faults:
            return None
        self.first_sm_rules = not self.first_sm_rules
        return step("hand_back" if self.first_sm_rules else "hand_over")

    @choice(2.5)
    def new_lid(self, node: str) -> Step | None:
        if not self.first_sm_rules or {DEAD_SM, step("cable_out", node)} & set(self.faults):
            return None
        return step("new_lid", node, 0x40 * (NODES.index(node) + 1) + self.rng.randrange(0x40))
