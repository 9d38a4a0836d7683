# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The kernel's log gets one line when a fault begins and one when it ends."""

import pytest

from lab.load import traffic
from lab.net import wire
from lab.net.fabric import Event
from lab.net.opensm import Partition

pytestmark = [pytest.mark.icount, pytest.mark.light, pytest.mark.stock_falls_short("says nothing")]


def lines(node):
    return [line.split("ib0: ", 1)[1] for line in node.guest.kernel_log().splitlines()
            if "] ib0: " in line]


def expect(node, *beginnings):
    __tracebackhide__ = True
    node.guest.wait_for(lambda: len(lines(node)) >= len(beginnings), f"{beginnings}", 20)
    node.guest.watch(lambda: len(lines(node)) == len(beginnings), "no further line", 20)
    assert all(map(str.startswith, lines(node), beginnings)), lines(node)
    node.guest.take_kernel_log()


def test_a_pulled_cable(a):
    a.guest.take_kernel_log()

    a.port.cable_out()
    expect(a, "no carrier: the port is down")

    a.port.cable_in()
    expect(a, "carrier on")


def test_coming_up_with_no_sm(subnet):
    subnet.sm.stop()
    a, = subnet.add_nodes("a", up=False)

    a.ib0.up()
    expect(a, "no carrier: the port has a link but is not active; check that an SM is running")

    subnet.sm.start()
    expect(a, "carrier on")


def test_coming_up_on_a_port_whose_sm_has_stopped(subnet):
    a, = subnet.add_nodes("a", up=False)
    a.port.wait_for_state()
    subnet.sm.stop()

    a.ib0.up()

    expect(a, f"SM at LID {subnet.sm.port.lid:#x}: the SA does not answer because no subnet")
    assert "no subnet manager" in a.ib0.status()["carrier"]
    assert "mismatch" not in a.run("ethtool ib0").out


def test_two_limited_members(subnet, a, b):
    a.guest.take_kernel_log()

    subnet.sm.reconfigure(Partition(members="ALL=limited, SELF=full"))

    assert a.run(f"ping -c1 -w3 {b.ip}", check=False).rc
    expect(a, *["the port is a limited member of partition 0xffff"] * 2)

    a.port.raise_event(Event.PKEY_CHANGE)
    expect(a)


def test_a_flood_of_one_fault_hides_neither_another_nor_its_own_last(a):
    groups = [f"239.2.0.{number}" for number in range(1, 41)]
    a.guest.take_kernel_log()

    with a.port.refuse_joins():
        traffic.Listener(a, groups[0], spread=len(groups))
        a.guest.wait_for(lambda: len(lines(a)) >= 10, "the rate limit to be reached")
        a.run("ip maddress add 01:00:5e:01:02:03 dev ib0")
        assert len(lines(a)) < len(groups)

        def told(text):
            return sum(text in line for line in lines(a))

        a.guest.wait_for(lambda: told("ignoring multicast address"), "the other fault", 11)
        a.guest.wait_for(lambda: all(told(f" {wire.mgid(group)}:") == 1 for group in groups),
                         "each group to be named once", 120)
