# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""With threaded NAPI a poll comes later than it is asked for. Nothing may be lost by that."""

import pytest

from lab.load import traffic
from lab.net.fabric import FOREVER

pytestmark = [pytest.mark.icount, pytest.mark.light]

COUNT = 3
LONG = 9000


def start(subnet, mode, **limits):
    nodes = a, b = subnet.add_nodes("a", "b", **limits)
    for node in nodes:
        node.write("/sys/class/net/ib0/threaded", "1")
    # So that a thread does not run ahead of whoever wakes it
    subnet.guest.run("renice -n 19 -p $(grep -l ^napi/ /proc/[0-9]*/comm | cut -d/ -f3)")
    a.ib0.set_mode(mode)
    a.pin_neighbour(b)
    traffic.deliver(a, b, b.ip)  # the stock driver holds few packets while it asks for a path
    traffic.deliver(a, b, b.ip, count=2, size=LONG)
    return nodes


@pytest.mark.ours_only
@pytest.mark.parametrize("mode", ["datagram", "connected"])
def test_what_was_sent_before_down_counts_as_sent_with_threaded_napi(subnet, mode):
    a, b = start(subnet, mode)
    sent = a.ib0.statistic("tx_packets")
    a.hca.lose_interrupt(FOREVER, (a.port.connections() or [a.ib0.qp])[0].send_cq)
    traffic.deliver(a, b, b.ip, count=1)

    a.ib0.set_up(False)

    assert a.ib0.statistic("tx_errors") == 0 and a.ib0.statistic("tx_packets") > sent


@pytest.mark.ours_only
def test_what_arrived_before_a_hang_up_is_delivered_with_threaded_napi(subnet):
    a, b = start(subnet, "connected", max_srq_sge=0)
    listener = traffic.Listener(b)
    arrived = b.port.counters()["rc_receives"]
    b.hca.lose_interrupt(FOREVER, b.port.connections()[0].recv_cq)
    traffic.send(a, b.ip, listener.port, COUNT)
    b.guest.wait_for(lambda: b.port.counters()["rc_receives"] >= arrived + COUNT, "the packets")

    a.ib0.set_mode("datagram")

    listener.expect(COUNT, timeout=3)
    b.guest.wait_for(lambda: not b.port.connections(), "the connection to go")


@pytest.mark.parametrize("profile", ["rdmavt"])
def test_traffic_survives_down_and_up_with_threaded_napi(subnet):
    a, b = start(subnet, "datagram")
    stream = traffic.Stream(b, a, a.ip, size=1000, interval_us=2000)

    for _ in range(3):
        a.ib0.down(timeout=1)
        a.ib0.up()
        stream.wait_for_more(50)

    stream.abandon()
    traffic.transfer(a, b, b.ip, traffic.MIB // 4)
