# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A connection's receive slots take 64 KiB each, so their number follows use and free memory."""

import re
import signal

import pytest

from lab.load import traffic
from lab.net.subnet import connect

pytestmark = [pytest.mark.icount, pytest.mark.light]

LONG = 9000
RING = 1024
KINDS = pytest.mark.parametrize("limits", [{}, {"max_srq_sge": 0}], ids=["srq", "no_srq"])


def pair(subnet, **limits):
    """a connects to b, which stays in datagram mode."""
    subnet.driver.load(recv_queue_size=RING)
    a, b = subnet.add_nodes("a", "b", **limits)
    connect(a)
    a.pin_neighbour(b, flags=0x80)
    return a, b


def slots(node):
    return node.port.connections()[0].rq_ready


def burst(a, b, count):
    """All at once: the sends gather in the sender's ring and behind it."""
    listener = traffic.Listener(b)
    a.port.stall_sends()
    traffic.send(a, b.ip, listener.port, count, size=100)
    a.port.stall_sends(False)
    listener.expect(count)
    listener.close()


def available_mib(guest):
    return int(re.findall(r"MemAvailable: +(\d+)", guest.read("/proc/meminfo"))[0]) // 1024


@pytest.mark.ours_only
@KINDS
def test_slots_are_few_until_a_burst_needs_more_and_it_loses_nothing(subnet, limits):
    a, b = pair(subnet, **limits)
    a.ping(b.ip, f"-s {LONG}")
    few = slots(b)
    assert few <= (8 if limits else 40)

    burst(a, b, 200)

    b.guest.wait_for(lambda: slots(b) >= 1.5 * few, "more slots", 1)
    naks = b.port.counters()["rc_rnr_naks"]
    assert naks <= 20 and a.ib0.counters()["conn_failures"] == 0


@pytest.mark.ours_only
def test_bulk_tcp_does_not_wait_for_the_srq_to_grow(subnet):
    a, b = pair(subnet)
    # During a slow handshake TCP would open its window over datagrams, and begin with a burst.
    a.ping(b.ip, f"-s {LONG}")
    assert slots(b) <= 40
    # Both nodes share one CPU, so under sanitizers an ACK can take many round trips. TCP would
    # then send a tail loss probe, which counts as a retransmission although nothing was lost.
    a.write("/proc/sys/net/ipv4/tcp_early_retrans", "0")

    traffic.transfer(a, b, b.ip, 8 * traffic.MIB)

    assert b.port.counters()["rc_rnr_naks"] == 0
    counters = a.run("nstat -as").out
    assert "RetransSegs" not in counters, counters


@pytest.mark.kernel("6.12")
def test_a_connection_leaves_scarce_memory_to_processes(subnet, scratch):
    a, b = pair(subnet)
    guest = subnet.guest
    guest.run(f"mount -t tmpfs -o size=100% hog {scratch}")
    try:
        guest.run(f"fallocate -l {available_mib(guest) - 48}M {scratch}/hog")

        a.ping(b.ip, f"-s {LONG}")
        for _ in range(5):
            burst(a, b, 200)

        guest.run("dd if=/dev/zero of=/dev/null bs=24M count=1")
        assert "oom-killer" not in guest.kernel_log()
    finally:
        guest.run(f"umount {scratch}")


@pytest.mark.ours_only
@pytest.mark.parametrize("size, pages", [(300, 1), (5000, 2), (LONG, 4), (20000, 8), (60000, 16)])
def test_a_socket_is_charged_for_less_than_twice_a_packets_pages(subnet, size, pages):
    def queued():
        return int(re.findall(r":0009 \S+ \S+ \w+:(\w+)", b.read("/proc/net/udp6"))[0], 16)

    a, b = pair(subnet)
    traffic.deliver(a, b, b.ip, count=2, size=LONG)
    reader = traffic.Tool(b, "udp-receive", port=9)
    reader.process.signal(signal.SIGSTOP)

    traffic.send(a, b.ip, size=size)

    b.guest.wait_for_value(lambda: queued() // 4096, pages)
