# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""How evenly the kernel's work for several flows is spread over several CPUs."""

import statistics

from lab import host
from lab.load import traffic
from lab.net.cards import Hardware
from lab.net.subnet import Node

from . import meter
from .workloads import TCP_RMEM

CPUS = 4
FLOWS = 8
FLOW_BYTES = 2 * traffic.MIB
ROUNDS = 8  # each with other ports, and so another draw from RSS


def _round(guest: meter.Meter, a: Node, b: Node) -> float:
    ports = [traffic.next_port() for _ in range(FLOWS)]
    receivers = [traffic.Tool(b, "tcp-receive", port=port, cpu=i % CPUS)
                 for i, port in enumerate(ports)]
    senders = "".join(f"traffic tcp-send to={b.ip} port={port} bytes={FLOW_BYTES} cpu={i % CPUS} & "
                      for i, port in enumerate(ports))
    with guest.counting() as profile:
        a.run(f"{senders} wait", timeout=600)
        results = [receiver.wait(600) for receiver in receivers]
    assert results == [{"received": FLOW_BYTES, "corrupt": 0}] * FLOWS
    return sum(profile.by_cpu) / max(profile.by_cpu)


def spread(driver: str, hardware: Hardware, **parameters: int) -> float:
    """All CPUs' instructions divided by the busiest one's, as a mean over the rounds."""
    host.say(f"measuring {driver} with {FLOWS} flows on {CPUS} CPUs")
    with meter.boot(driver, hardware=hardware, cpus=CPUS, **parameters) as guest:
        a, b = guest.subnet.add_nodes("a", "b")
        b.write("/proc/sys/net/ipv4/tcp_rmem", TCP_RMEM)
        a.ping(b.ip)
        return statistics.mean(_round(guest, a, b) for _ in range(ROUNDS))
