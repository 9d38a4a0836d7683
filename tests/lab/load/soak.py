# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Rounds of turmoil under checked traffic, each followed by a calm spell and its checks."""

import itertools
from typing import Sequence

from lab import guards
from lab.net import wire
from lab.net.opensm import FULL_MEMBER
from lab.net.subnet import Node, Subnet
from . import allocations, traffic
from .turmoil import Turmoil

GROUP = "239.1.2.3"
PATIENCE = 150  # seconds: a neighbour entry can take a minute to go stale and be probed
SLAB_TOLERANCE = 512 * 1024  # others allocate from the same caches


class Soak:
    """Bystanders are nodes of another guest, which take part in the traffic but get no faults."""

    def __init__(self, subnet: Subnet, seed: int, bystanders: Sequence[Node] = ()) -> None:
        self.bystanders = bystanders
        self.subnet = subnet
        self.guest = subnet.guest
        self.turmoil = Turmoil(subnet, seed)
        self.nodes = self.turmoil.nodes
        self._take_down()
        self._objects, self._slab = subnet.fabric.objects(), self._slab_bytes()
        self._mappings = guards.mapped_buffers(self.guest)

    def round(self, actions: int) -> None:
        self._bring_up()
        streams = self._start_streams()
        sender, receiver = self.turmoil.rng.sample(self.nodes, 2)
        flood = traffic.Stream(sender, receiver, receiver.ip, interval_us=20000, gso=4, size=1000)
        for _ in range(actions):
            self.turmoil.act()
        flood.abandon()

        self.turmoil.history.append(f"[{self.guest.now():11.6f}] calm")
        self.turmoil.lift()
        self.subnet.sm.request_sweep()
        self._bring_up()
        for stream in streams:
            stream.wait_for_more(2, PATIENCE)
        self._check_groups()
        for stream in *streams, flood:
            report = stream.listener.report()
            assert not report.corrupt and not report.duplicates, f"to {stream.to}: {report}"
        self._check_leaves()
        self._check_memory()
        findings = (guards.kernel_reports(self.guest.kernel_log(), allocations.REPORTS)
                    + guards.broken_rules(self.subnet.fabric, self.subnet.driver.name))
        assert not findings, "\n".join(findings)
        self.guest.take_kernel_log()

    def _bring_up(self) -> None:
        for node in self.nodes:
            node.ib0.set_up(True)
        for node in self.nodes:
            node.ib0.wait_until_ready(PATIENCE)

    def _start_streams(self) -> list[traffic.Stream]:
        """Each way between every two nodes: short over IPv6, and long over IPv4."""
        streams = []
        for one, other in itertools.combinations([*self.nodes, *self.bystanders], 2):
            streams += [traffic.Stream(one, other, other.ip, size=5000, interval_us=400000),
                        traffic.Stream(other, one, one.ip6, interval_us=400000)]
        return streams

    def _check_groups(self) -> None:
        sender, receiver = self.turmoil.rng.sample(self.nodes, 2)
        traffic.Stream(sender, receiver, GROUP, join=True, interval_us=200000)
        assert wire.mgid(GROUP) in receiver.ib0.attached()
        for node in self.nodes:
            self.guest.wait_for(lambda: self._sa_agrees(node),
                                f"the SA to have the groups of {node}", PATIENCE)

    def _sa_agrees(self, node: Node) -> bool:
        """It may also keep a group left in the turmoil, since nobody repeats a lost leave."""
        wanted, records = node.ib0.wanted(), self.subnet.sm.memberships(node.port)
        joined = {mgid for mgid, state in records.items() if state & FULL_MEMBER}
        return node.ib0.attached() == wanted and wanted <= joined

    def _take_down(self) -> None:
        self.guest.kill_processes()
        self.turmoil.listeners.clear()
        for node in self.nodes:
            if node.exists("/sys/class/net/ib0.8001"):
                node.write("/sys/class/net/ib0/delete_child", "0x8001")
            node.ib0.set_up(False)

    def _check_leaves(self) -> None:
        held = {node: node.ib0.wanted() for node in self.nodes}
        self._take_down()
        for node in self.nodes:
            self.guest.wait_for(lambda: not held[node] & set(self.subnet.sm.memberships(node.port)),
                                f"the SA to see {node} leave", PATIENCE)

    def _check_memory(self) -> None:
        fabric = self.subnet.fabric
        self.guest.wait_for(lambda: fabric.objects() == self._objects,
                            f"verbs objects to go back from {fabric.objects()} to {self._objects}")
        self.guest.wait_for_value(lambda: guards.mapped_buffers(self.guest) - self._mappings,
                                  {}, 30)
        self.guest.wait_for(lambda: self._slab_bytes() <= self._slab + SLAB_TOLERANCE,
                            f"slab memory to go back to {self._slab} bytes", PATIENCE)

    def _slab_bytes(self) -> int:
        """Of kmalloc and of packets. Shrinking a cache empties KASAN's quarantine of it."""
        def caches() -> list[list[str]]:
            return [row for row in map(str.split, self.guest.read("/proc/slabinfo").splitlines())
                    if row[0].startswith(("kmalloc-", "skbuff_")) and int(row[1])]

        for name, *_ in caches():
            self.guest.write(f"{allocations.SLAB}/{name}/shrink", "1")
        self.slab_used = sum(int(row[1]) * int(row[3]) for row in caches())
        return self.slab_used
