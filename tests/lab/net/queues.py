# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""An interface's queues, as the kernel's "netdev" netlink family shows them. Needs Linux 6.9."""

from .interface import Interface

# From linux/netdev.h
QUEUE_GET, QSTATS_GET = 10, 12
QUEUE_ID, QUEUE_IFINDEX, QUEUE_TYPE, QUEUE_NAPI_ID = 1, 2, 3, 4
STATS_IFINDEX, STATS_TYPE, STATS_ID, STATS_SCOPE = 1, 2, 3, 4
TYPES = {"rx": 0, "tx": 1}
PACKETS = {"rx": 8, "tx": 10}


def _dump(interface: Interface, command: int, ifindex: int, *more: int) -> list[dict[int, int]]:
    words = [command, ifindex, interface.sysfs("ifindex"), *more]
    lines = interface.namespace.run(f"queues {' '.join(map(str, words))}").out.splitlines()
    return [{int(key): int(value) for key, value in (word.split("=") for word in line.split())}
            for line in lines]


def napi_ids(interface: Interface, direction: str) -> list[int]:
    return [row.get(QUEUE_NAPI_ID, 0) for row in _dump(interface, QUEUE_GET, QUEUE_IFINDEX)
            if row[QUEUE_TYPE] == TYPES[direction]]


def packets(interface: Interface, direction: str) -> list[int]:
    """Of each queue."""
    return [row[PACKETS[direction]]
            for row in _dump(interface, QSTATS_GET, STATS_IFINDEX, STATS_SCOPE, 1)
            if row[STATS_TYPE] == TYPES[direction]]


def total_packets(interface: Interface, direction: str) -> int:
    """Of the queues and of all else."""
    return _dump(interface, QSTATS_GET, STATS_IFINDEX)[0][PACKETS[direction]]
