# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A join that fails is explained once, retried gently, and needs no bounce once it can succeed."""

import pytest

from lab.load import traffic
from lab.net import wire
from lab.net.fabric import Event
from lab.net.interface import interfaces
from lab.net.opensm import Partition

pytestmark = [pytest.mark.icount, pytest.mark.light]

GROUP = "239.1.2.3"


def complaints(guest, mgid):
    return [line for line in guest.kernel_log().splitlines()
            if f" {mgid}" in line or mgid.exploded in line]


@pytest.mark.fault("F2a")
@pytest.mark.parametrize("partition, limits, cause", [
    (Partition(ipoib=False), {}, "partition 0xffff probably lacks the ipoib flag"),
    (Partition(mtu=4096), {"mtu": 2048}, "an MTU above 2048"),
    (Partition(), {"mtu": 1024}, "the port's MTU of 1024 is below the group's 2048"),
], ids=["no_group", "a_large_group_mtu", "a_small_port_mtu"])
def test_a_refused_broadcast_join_names_its_cause(subnet, partition, limits, cause):
    subnet.sm.restart(partition)
    guest, port = subnet.guest, subnet.add_hca("a", **limits).port()
    subnet.driver.load()
    interface, = interfaces(guest, port)
    interface.up()
    guest.wait_for(lambda: port.counters()["sa_joins"], "a join")
    guest.watch(lambda: not interface.carrier, "no carrier", 40)

    assert port.counters()["sa_joins"] < 20
    lines = complaints(guest, interface.broadcast_mgid)
    assert len(lines) == 1 and cause in lines[0], lines
    assert cause in interface.status()["carrier"]
    assert "Logical mismatch" in guest.run(f"ethtool {interface.name}").out

    subnet.sm.restart(Partition(mtu=1024))
    interface.wait_until_ready()
    guest.wait_for_log("works now")
    assert "works now" in complaints(guest, interface.broadcast_mgid)[1]


@pytest.mark.fault("F2b")
@pytest.mark.boot_args("ibfabric.switch_mlids=32")
def test_a_group_waits_for_an_mlid_and_delays_nothing_else(a, b):
    glutton = traffic.Listener(b, "239.2.0.1", spread=32)
    a.guest.wait_for(lambda: len(b.hca.groups()) > 20, "b to take the MLIDs")
    b.guest.watch(lambda: b.ib0.attached() != b.ib0.wanted(), "some are refused", 5)
    solicited = wire.mgid("ff02::1:ff00:99")

    joins = a.port.counters()["sa_joins"]
    a.run("ip address add 2001:db8::99/64 dev ib0")
    a.guest.watch(lambda: solicited not in a.ib0.attached(), "the group is refused", 40)

    a.ping(b.ip)
    assert a.port.counters()["sa_joins"] - joins < 30
    lines = complaints(a.guest, solicited)
    assert len(lines) == 1 and "consolidate_ipv6_snm_req" in lines[0], lines

    glutton.close()
    b.ping("2001:db8::99")


def test_a_port_event_ends_the_wait_after_a_refusal(a):
    mgid = wire.mgid(GROUP)
    with a.port.refuse_joins(mgid=mgid) as refusal:
        traffic.Listener(a, GROUP)
        a.guest.wait_for(lambda: refusal.hits >= 8, "the retries to become rare", 120)

    a.port.raise_event(Event.CLIENT_REREGISTER)

    a.guest.wait_for(lambda: mgid in a.ib0.attached(), "the join", 3)


@pytest.mark.fault("F2c")
def test_a_malformed_multicast_address_never_reaches_the_sa(a, b):
    a.guest.sleep(3)  # the reports for the first groups are sent twice
    joins = a.port.counters()["sa_joins"]

    a.run("ip maddress add 01:00:5e:01:02:03 dev ib0")

    a.guest.watch(lambda: a.port.counters()["sa_joins"] == joins, "no join", 10)
    traffic.Stream(b, a, GROUP, join=True)
    assert a.guest.kernel_log().count("ignoring multicast address") == 1
