# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The workloads, and how one is measured between two nodes."""

from collections import Counter
from dataclasses import dataclass

from lab.net.subnet import Node, ip

from .meter import Meter, Profile

COUNTS = {"tcp": 32768, "udp": 4096, "bursts": 8192, "echo": 2048}
MTUS = {"datagram": 2044, "connected": 65520}
# mlx5 adapts by default, and where that settles moves either driver's figures by up to 30%.
FIXED_MODERATION = "adaptive-rx off adaptive-tx off rx-usecs 0 rx-frames 0 tx-usecs 0 tx-frames 0"
# With both ends on one CPU, a larger window overruns a receive ring of 256.
TCP_RMEM = "4096 131072 393216"
VETH_NETWORKS = {False: "198.51.100.{}/24", True: "2001:db8:1::{}/64"}


@dataclass(frozen=True)
class Workload:
    title: str
    traffic: str  # a command of lab/tools/workload.c
    mode: str
    target: float | None = None  # ours / stock, on a ConnectX-3 with no IOMMU
    offloads: bool = True  # if not, it runs on a card that has none
    ipv6: bool = False
    adaptive: bool = False  # ours only: the stock driver runs as it is
    trust_icrc: bool = False  # likewise
    mtu: int | None = None  # if not the mode's usual one

    @property
    def count(self) -> int:
        """Of KiB, datagrams or round trips."""
        return COUNTS[self.traffic]


WORKLOADS = [
    Workload("Datagram TCP", "tcp", "datagram", 0.48),
    Workload("Datagram TCP, IPv6", "tcp", "datagram", ipv6=True),
    Workload("Datagram TCP, no offloads", "tcp", "datagram", 0.60, offloads=False),
    Workload("Datagram UDP bursts", "bursts", "datagram", 0.55),
    Workload("Datagram UDP bursts, no offloads", "bursts", "datagram", offloads=False),
    Workload("Datagram UDP", "udp", "datagram", 0.80),
    Workload("Datagram UDP, no offloads", "udp", "datagram", offloads=False),
    Workload("Datagram UDP, adaptive-rx in ours", "udp", "datagram", adaptive=True),
    Workload("Datagram round trip", "echo", "datagram", 1.00),
    Workload("Connected TCP", "tcp", "connected", 0.78),
    Workload("Connected TCP, trust-icrc in ours", "tcp", "connected", 0.60, trust_icrc=True),
    Workload("Connected TCP, MTU 9000", "tcp", "connected", mtu=9000),
    Workload("Connected UDP bursts", "bursts", "connected", 0.70),
    Workload("Connected UDP", "udp", "connected", 0.95),
    Workload("Connected round trip", "echo", "connected", 1.00),
]


@dataclass(frozen=True)
class Result:
    workload: Workload
    profile: Profile
    events: Counter[str]  # the fabric's counters, of both nodes

    @property
    def cost(self) -> float:
        return self.profile.total / self.workload.count

    @property
    def packets(self) -> int:
        """Datagrams and connections' messages that arrived, in either direction."""
        return self.events["recv_completions"]


class Pair:
    """Two nodes, joined by InfiniBand and by a veth."""

    def __init__(self, meter: Meter, card: str, names: str) -> None:
        self.meter = meter
        self.moderates = card == "connectx3"
        meter.subnet.use_card(card)
        self.nodes = self.a, self.b = meter.subnet.add_nodes(*names)
        ip(self.a, f"link add veth0 type veth peer name veth0 netns {self.b.name}")
        for number, node in enumerate(self.nodes, 1):
            node.write("/proc/sys/net/ipv4/tcp_rmem", TCP_RMEM)
            if node.ib0.qp.type == "underlay":
                node.run(f"ethtool -C ib0 {FIXED_MODERATION}")
            node.write("/proc/sys/net/ipv4/tcp_no_metrics_save", "1")
            ip(node, "link set veth0 up", *(f"address add {network.format(number)} dev veth0"
                                            for network in VETH_NETWORKS.values()))

    def over_ipoib(self, workload: Workload) -> Result:
        for node in self.nodes:
            node.ib0.set_mode(workload.mode)
            ip(node, f"link set ib0 mtu {workload.mtu or MTUS[workload.mode]}")
            if self.meter.subnet.driver.name == "ours":
                node.ib0.trust_icrc(workload.trust_icrc)
            if self.meter.subnet.driver.name == "ours" and self.moderates:
                node.run(f"ethtool -C ib0 adaptive-rx {'on' if workload.adaptive else 'off'}")
        return self._measure(workload, self.b.ip6 if workload.ipv6 else self.b.ip)

    def over_veth(self, workload: Workload) -> Result:
        for node in self.nodes:
            ip(node, f"link set veth0 mtu {workload.mtu or MTUS[workload.mode]}")
        return self._measure(workload, VETH_NETWORKS[workload.ipv6].format(2).split("/")[0])

    def _measure(self, workload: Workload, to: str) -> Result:
        def run(traffic: str, count: int) -> Profile:
            return self.meter.run(self.a, f"{traffic} /run/netns/{self.b.name} {to} {count}")

        # Neighbours, paths and connections first; then caches and pools
        self.a.ping(to, "-c3")
        run(workload.traffic, workload.count // 8)
        before = self._events()
        profile = run(workload.traffic, workload.count)
        events = self._events() - before
        # The workloads are unicast, and a node's MLD reports can meet a port with no listener.
        lost = {name: n for name, n in events.items()
                if name.startswith("drop_") and name != "drop_not_attached"}
        assert not lost, f"{workload.title} is void: the fabric counts {lost}"
        return Result(workload, profile, events)

    def _events(self) -> Counter[str]:
        def of(node: Node) -> Counter[str]:
            return Counter(node.port.counters()) + Counter(node.hca.counters())

        return of(self.a) + of(self.b)
