# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A peer's packets keep their order between datagrams and a connection, whichever CQ is late."""

import pytest

from lab.load import traffic
from lab.net.fabric import FOREVER, Cm
from lab.net.subnet import connect

pytestmark = [pytest.mark.icount, pytest.mark.ours_only]

LONG = 9000


def send(a, b, listener, first, count, **options):
    """Returns when the receiver's HCA has them."""
    arrived = b.port.counters()["recv_completions"]
    traffic.send(a, b.ip, listener.port, count, first=first, **options)
    b.guest.wait_for(lambda: b.port.counters()["recv_completions"] >= arrived + count, "packets")


def close_unheard(a):
    """Leave connected mode, so that the receiver goes on expecting packets by connection."""
    a.port.drop_cm(Cm.DREQ)
    a.ib0.set_mode("datagram")
    a.guest.wait_for(lambda: not a.port.connections(), "the sender to close")


@pytest.fixture
def listener(a, b):
    a.pin_neighbour(b)
    b.pin_neighbour(a)
    return traffic.Listener(b)


@pytest.mark.plain_verbs
def test_a_connection_does_not_overtake_datagrams_that_are_yet_to_be_polled(a, b, listener):
    b.hca.lose_interrupt(FOREVER, b.ib0.verbs_qp.recv_cq)
    connect(a)

    # The first ten go by datagram while the connection is made, and the long ones wait for it.
    with b.port.delay_cm(0, Cm.REP):
        send(a, b, listener, 0, 10)
        traffic.send(a, b.ip, listener.port, 10, first=10, size=LONG)

    listener.expect(20)


@pytest.mark.plain_verbs
def test_datagrams_do_not_overtake_a_connection_that_is_yet_to_be_polled(a, b, listener):
    connect(a)
    send(a, b, listener, 0, 2, size=LONG)
    listener.expect(2)
    b.hca.lose_interrupt(FOREVER, b.port.connections()[0].recv_cq)

    send(a, b, listener, 2, 8)
    close_unheard(a)
    send(a, b, listener, 10, 10)

    listener.expect(20)


@pytest.mark.light
def test_a_connection_sends_what_it_has_before_datagrams_take_over(a, b, listener):
    connect(a)
    send(a, b, listener, 0, 2, size=LONG)
    b.port.starve_rc(40)  # for 25 ms

    a.run(f"traffic udp-send to={b.ip} port={listener.port} first=2 count=8; "
          "echo datagram >/sys/class/net/ib0/mode; "
          f"traffic udp-send to={b.ip} port={listener.port} first=10 count=10")

    listener.expect(20)
    assert a.ib0.statistic("tx_errors") == 0 and not a.port.connections()


@pytest.mark.light
def test_a_connection_that_stands_still_delays_datagrams_only_briefly(a, b, listener):
    connect(a)
    send(a, b, listener, 0, 2, size=LONG)
    b.port.starve_rc()
    traffic.send(a, b.ip)

    a.ib0.set_mode("datagram")

    traffic.send(a, b.ip, listener.port, first=2)
    listener.expect(3, timeout=0.5)


def favour(b, threads):
    """Puts two of the NAPI threads ahead of a flood, which starves the others.

    The datagrams' two are the oldest, and are followed by those of the first channel.
    """
    b.write("/sys/class/net/ib0/threaded", "1")
    lines = b.run("grep ^napi/ /proc/[0-9]*/comm").out.splitlines()
    for line in sorted(lines, key=lambda line: int(line.rpartition("-")[2]))[threads]:
        b.run(f"chrt -f -p 2 {line.split('/')[2]}")


def flood(a, b, listener, options):
    a.run(f"chrt -f 1 traffic udp-send to={b.ip} port={listener.port} {options}")


@pytest.mark.kernel("6.12")
def test_a_connection_loses_nothing_by_waiting_for_a_starved_thread(a, b, listener):
    connect(a)
    send(a, b, listener, 0, 1)
    a.guest.wait_for(lambda: a.ib0.counters()["conn_established"], "the connection")
    favour(b, slice(2, 4))

    flood(a, b, listener, "first=1 count=200 size=60000")

    b.guest.wait_for_value(lambda: listener.report().received, 201)
    assert listener.report().reordered == 1


@pytest.mark.kernel("6.12")
@pytest.mark.plain_verbs
def test_what_waits_for_a_starved_thread_is_limited_and_counted(a, b, listener):
    connect(a)
    send(a, b, listener, 0, 2, size=LONG)
    close_unheard(a)
    favour(b, slice(0, 2))

    flood(a, b, listener, "first=2 count=3000 size=2000")

    dropped = b.ib0.counters()["rx_drop_backlog"]
    b.guest.wait_for_value(lambda: listener.report().received + dropped, 3002)
    assert dropped and listener.report().clean and b.ib0.statistic("rx_dropped") == dropped
