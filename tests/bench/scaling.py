# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""How evenly the kernel's work for several flows is spread over several CPUs."""

import re
import statistics
import string

from lab import host
from lab.load import traffic
from lab.net.cards import Hardware
from lab.net.fabric import Card
from lab.net.subnet import Node, connect

from . import meter
from .workloads import TCP_RMEM

CPUS = 4
FLOWS = 8
FLOW_BYTES = 2 * traffic.MIB
SERVED_BYTES = 8 * traffic.MIB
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


def _pin_interrupts(node: Node, cpus: range) -> None:
    """Deal a ConnectX-3's completion vectors out to these CPUs, as irqbalance would."""
    assert isinstance(node.hca, Card)
    vectors = re.findall(rf"^ *(\d+):.* mlx4-(\d+)@{node.hca.address}$",
                         node.read("/proc/interrupts"), re.M)
    assert vectors
    for irq, number in vectors:
        node.write(f"/proc/irq/{irq}/smp_affinity_list", f"{cpus[int(number) % len(cpus)]}")


def _serve(guest: meter.Meter, flows: list[tuple[Node, int, Node, int]]) -> float:
    """A flow has a sender and its CPU, and a receiver and its CPU."""
    ports = [traffic.next_port() for _ in flows]
    receivers = [traffic.Tool(to, "tcp-receive", port=port, cpu=cpu)
                 for (_, _, to, cpu), port in zip(flows, ports)]
    senders = "".join(f"nsenter -n/run/netns/{sender.name} traffic tcp-send to={to.ip} "
                      f"port={port} bytes={SERVED_BYTES} cpu={cpu} & "
                      for (sender, cpu, to, _), port in zip(flows, ports))
    with guest.counting() as profile:
        guest.guest.run(f"{senders} wait", timeout=600)
        results = [receiver.wait(600) for receiver in receivers]
    assert results == [{"received": SERVED_BYTES, "corrupt": 0}] * FLOWS
    return sum(profile.by_cpu[:CPUS]) / max(profile.by_cpu[:CPUS])


def server_spread(driver: str, hardware: Hardware) -> list[float]:
    """Likewise for a server in connected mode: as it receives, and as it sends.

    Its peers are children of another card. They run on CPUs of their own, which are left out.
    """
    host.say(f"measuring {driver} with {FLOWS} peers of a server on {CPUS} CPUs")
    far = range(CPUS, CPUS + 2)
    with meter.boot(driver, hardware=hardware, cpus=far.stop) as guest:
        server, landlord = guest.subnet.add_nodes("a", "b")
        peers = guest.subnet.add_tenants(landlord, string.ascii_lowercase[2:2 + FLOWS])
        _pin_interrupts(server, range(CPUS))
        _pin_interrupts(landlord, far)
        connect(server, *peers)
        for node in server, *peers:
            node.write("/proc/sys/net/ipv4/tcp_rmem", TCP_RMEM)
        for peer in peers:
            peer.ping(server.ip, "-M do -s 9000")
        ends = [((peer, far[i % len(far)]), (server, i % CPUS)) for i, peer in enumerate(peers)]
        return [_serve(guest, [(*client, *served) for client, served in ends]),
                _serve(guest, [(*served, *client) for client, served in ends])]
