# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""python3 -m bench.growth: what "make bench-growth" runs. Our driver, with ten times the load."""

import sys
from ipaddress import IPv4Address
from typing import Callable

from lab import host
from lab.load import traffic
from lab.net.interface import Interface, interfaces
from lab.net.subnet import Node, connect, ip

from . import meter, table
from .memory import free_kib
from .meter import Meter

PEERS = (50, 500)
GROUPS = (200, 2000)
PEERS_PER_HCA = 25
GROUPS_PER_PROCESS = 200  # each takes a file descriptor
SHARED_GROUPS = 100
PACKETS = 4000
IDLE_SECONDS = 20
RESEND_SECONDS = 2
TO_CROWD, TO_HUB, FIRST_GROUP = map(IPv4Address, ("198.18.0.1", "198.19.0.1", "239.1.0.1"))

Figures = dict[str, float]


def idle_cost(guest: Meter) -> float:
    with guest.counting() as profile:
        guest.guest.sleep(IDLE_SECONDS)
    return profile.driver / IDLE_SECONDS


def packet_cost(guest: Meter, sender: Node, receiver: Node, to: IPv4Address, spread: int) -> float:
    def run(count: int) -> int:
        return guest.run(sender, f"udp /run/netns/{receiver.name} {to} {count} {spread}").total

    run(2 * spread)
    return run(PACKETS) / PACKETS


def set_up(guest: Meter, size: int, begin: Callable[[], object],
           done: Callable[[], bool]) -> Figures:
    """What it takes to get this many of something, and then to keep them."""
    quiet, free, started = idle_cost(guest), free_kib(guest.guest), guest.guest.now()
    with guest.counting() as profile:
        begin()
        guest.guest.wait_for(done, f"all {size}", 60)
        seconds = guest.guest.now() - started
    return {
        "Set-up, guest µs for each": 1e6 * seconds / size,
        "Set-up, driver's instructions for each": profile.driver / size,
        "KiB for each": (free - free_kib(guest.guest)) / size,
        "Idle, driver's instructions a second for each": (idle_cost(guest) - quiet) / size,
    }


def gather_crowd(guest: Meter, hub: Node, home: Node, size: int) -> list[Interface]:
    """Child interfaces in one namespace. Static neighbours give each an address, both ways."""
    home.write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1")
    crowd: list[Interface] = []
    while len(crowd) < size:
        port = guest.subnet.add_hca("crowd").port()
        parent, = interfaces(guest.guest, port)
        batch = [Interface(home, f"c{len(crowd) + n}", port) for n in range(PEERS_PER_HCA)]
        ip(guest.guest, *(f"link add link {parent.name} name {child.name} netns {home.name} "
                          "type ipoib mode connected" for child in batch))
        crowd += batch
    guest.subnet.sm.sweep()
    ip(home, *(f"link set {child.name} up" for child in crowd))
    for child in crowd:
        child.wait_for_carrier(timeout=120)
    ip(home, "route add local 198.18.0.0/16 dev lo", *(
        command for n, child in enumerate(crowd) for command in (
            f"route add {TO_HUB + n} dev {child.name} src {home.ip}",
            f"neigh add {TO_HUB + n} lladdr {hub.ib0.address.hex(':')} dev {child.name}")))
    return crowd


def with_peers(guest: Meter, hub: Node, home: Node, crowd: list[Interface]) -> Figures:
    sent_at = 0.0

    def send() -> None:
        nonlocal sent_at
        sent_at = guest.guest.now()
        traffic.send(hub, str(TO_CROWD), spread=len(crowd))
        traffic.send(home, str(TO_HUB), spread=len(crowd))

    def connections() -> int:
        counters = hub.ib0.counters()
        return counters["conn_established"] + counters["conn_accepted"]

    def all_connected() -> bool:
        """An attempt that fails is made again only for a packet."""
        if guest.guest.now() > sent_at + RESEND_SECONDS:
            send()
        return connections() >= goal

    ip(hub, "route replace 198.18.0.0/16 dev ib0", *(
        f"neigh replace {TO_CROWD + n} lladdr {child.address.hex(':')} dev ib0"
        for n, child in enumerate(crowd)))
    connect(hub)
    goal = connections() + 2 * len(crowd)
    figures = set_up(guest, len(crowd), send, all_connected)
    for mode in "connected", "datagram":
        hub.ib0.set_mode(mode)
        figures[f"Instructions for a packet, {mode}"] = packet_cost(guest, hub, home, TO_CROWD,
                                                                    len(crowd))
    return figures


def with_groups(guest: Meter, member: Node, other: Node, size: int) -> Figures:
    def attached() -> int:
        return member.hca.counters()["attaches"]

    def join() -> None:
        for first in range(0, size, GROUPS_PER_PROCESS):
            traffic.Listener(member, str(FIRST_GROUP + first), spread=GROUPS_PER_PROCESS)

    goal = attached() + size
    figures = set_up(guest, size, join, lambda: attached() >= goal)
    traffic.Listener(other, str(FIRST_GROUP), spread=SHARED_GROUPS)
    other.ib0.wait_until_ready()
    ip(member, "route add 224.0.0.0/4 dev ib0")
    figures["Instructions for a packet"] = packet_cost(guest, member, other, FIRST_GROUP,
                                                       SHARED_GROUPS)
    return figures


def measure_peers(size: int) -> Figures:
    # The least receive rings, or the crowd would not fit in the guest's memory
    with meter.boot("ours", recv_queue_size=2) as guest:
        hub, home = guest.subnet.add_nodes("a", "b")
        return with_peers(guest, hub, home, gather_crowd(guest, hub, home, size))


def measure_groups(size: int) -> Figures:
    with meter.boot("ours", "ibfabric.switch_mlids=4096") as guest:
        member, other = guest.subnet.add_nodes("a", "b")
        return with_groups(guest, member, other, size)


def compare(what: str, sizes: tuple[int, int], measure: Callable[[int], Figures]) -> None:
    host.say(f"measuring with {sizes[0]} and {sizes[1]} {what}")
    few, many = map(measure, sizes)
    table.show(f"Growth with {what}", ["", *(f"{size:,} {what}" for size in sizes)],
               ([name, f"{few[name]:,.1f}", f"{many[name]:,.1f}"] for name in few))


def main() -> None:
    compare("peers", PEERS, measure_peers)
    compare("groups", GROUPS, measure_groups)


if __name__ == "__main__":
    sys.exit(host.exit_status(main))
