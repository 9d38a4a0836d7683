# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What "make compare" records after each step, through tools/probe.c."""

import itertools
from dataclasses import dataclass
from typing import Iterator

from lab.net.fabric import Port
from .plan import CROWD, GROUPS, NODES
from .stage import Stage, addresses

SETTLE_SECONDS = 1  # so that no datagram slips through before a step has taken effect
PROBE_SECONDS = 20
SMALL, LARGE = 64, 5000  # the second takes a connection, or else fragments
REQUEST_KINDS = ("joins", "send_only_joins", "leaves", "path_queries", "other")
FLOWS_FILE = "/run/lab/flows"

# Each probe has its own, so that a late datagram is not taken for a new one.
_ports = itertools.cycle(range(2000, 10000))


@dataclass(frozen=True)
class Observation:
    """Flows have names like "a>b ib0 192.0.2.2 large"."""

    arrivals: dict[str, float]  # seconds until each flow passed, for those that did
    mtus: dict[str, int]  # the path MTU of each large unicast flow
    requests: dict[str, dict[str, int]]  # to the SA since the round began, by node and kind

    @property
    def all_requests(self) -> int:
        return sum(sum(kinds.values()) for kinds in self.requests.values())


@dataclass(frozen=True)
class _Flow:
    sender: str
    receivers: tuple[str, ...]
    interface: str
    address: str
    size: int = SMALL

    def name(self, receiver: str) -> str:
        size = "large" if self.size == LARGE else "small"
        return f"{self.sender}>{receiver} {self.interface} {self.address} {size}"


def observe(stage: Stage) -> Observation:
    """Takes the same time whatever passes, so that both drivers' timers see the same round."""
    flows = [flow for sender, name in sorted(stage.ifindexes)
             for flow in _flows(stage, sender, name) if flow.receivers]
    arrivals: dict[str, float] = {}
    mtus: dict[str, int] = {}
    for flow, (mtu, *times) in zip(flows, _probe(stage, flows), strict=True):
        arrivals |= {flow.name(node): ms / 1000 for node, ms in zip(NODES, times) if ms >= 0}
        if mtu and flow.size == LARGE:
            mtus[flow.name(flow.receivers[0])] = mtu
    return Observation(arrivals, mtus,
                       {name: _requests(node.port) for name, node in stage.nodes.items()})


def _requests(port: Port) -> dict[str, int]:
    counters = port.counters()
    return {kind: counters[f"sa_{kind}"] for kind in REQUEST_KINDS}


def _flows(stage: Stage, sender: str, name: str) -> Iterator[_Flow]:
    peers = tuple(node for node in NODES if node != sender and (node, name) in stage.ifindexes)
    for peer in peers:
        for address, size in itertools.product(addresses(peer, name), (SMALL, LARGE)):
            yield _Flow(sender, (peer,), name, address, size)
    yield _Flow(sender, peers, name, f"{addresses(sender, name)[0].rpartition('.')[0]}.255")
    for group in *GROUPS, CROWD:
        members = tuple(peer for peer in peers if (peer, name, group) in stage.members)
        yield _Flow(sender, members, name, group)


def _probe(stage: Stage, flows: list[_Flow]) -> list[list[int]]:
    guest = stage.guest
    guest.write(FLOWS_FILE, "".join(
        f"{NODES.index(flow.sender)} {sum(1 << NODES.index(node) for node in flow.receivers)} "
        f"{stage.ifindexes[flow.sender, flow.interface]} {flow.address} {flow.size}\n"
        for flow in flows))
    guest.idle(SETTLE_SECONDS)
    probe = guest.spawn(" ".join([f"probe {FLOWS_FILE} {next(_ports)} {PROBE_SECONDS}",
                                  *(f"/run/netns/{node}" for node in NODES)]))
    guest.idle(PROBE_SECONDS)
    return [[int(word) for word in line.split()] for line in probe.wait().out.splitlines()]
