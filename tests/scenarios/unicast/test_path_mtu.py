# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""In connected mode, a sender learns the real limit of a destination that takes less."""

import pytest

from lab.load import traffic
from lab.net.fabric import REP_PRIVATE_DATA, Cm
from lab.net.subnet import connect, ip

pytestmark = pytest.mark.icount

DATAGRAM_ONLY = 0x00


@pytest.mark.light
@pytest.mark.parametrize("family", ["ip", "ip6"])
@pytest.mark.fault("F5")
def test_a_datagram_only_peer_gets_the_group_mtu(a, b, family):
    connect(a)
    a.pin_neighbour(b, flags=DATAGRAM_ONLY)
    address = getattr(b, family)

    a.ping(address, "-s 8000")
    traffic.transfer(a, b, address, traffic.MIB // 4)

    assert a.route_mtu(address) == 2044
    assert a.ib0.statistic("tx_dropped") and a.ib0.statistic("tx_errors")
    assert a.port.connections() == []

    a.run(f"ip -{4 if family == 'ip' else 6} route flush cache")
    assert a.route_mtu(address) is None


@pytest.mark.light
@pytest.mark.parametrize("family, beyond", [("ip", "198.51.100.1"), ("ip6", "2001:db8:1::1")])
@pytest.mark.fault("F5")
def test_the_source_of_forwarded_packets_is_told(a, b, c, family, beyond):
    """c reaches an address of b's through a, which can send b only datagrams."""
    connect(a, c)
    a.pin_neighbour(b, flags=DATAGRAM_ONLY)
    for setting, value in {"ipv4/ip_forward": 1, "ipv6/conf/all/forwarding": 1,
                           "ipv4/conf/all/send_redirects": 0,
                           "ipv4/conf/ib0/send_redirects": 0}.items():
        a.write(f"/proc/sys/net/{setting}", f"{value}")
    c.write("/proc/sys/net/ipv6/conf/ib0/accept_redirects", "0")
    ip(b, f"address add {beyond} dev lo")
    ip(a, f"route add {beyond} via {getattr(b, family)}")
    ip(c, f"route add {beyond} via {getattr(a, family)}")

    c.ping(beyond, "-s 8000")

    assert c.route_mtu(beyond) == 2044


@pytest.mark.light
@pytest.mark.parametrize("group", ["239.1.2.3", "ff05::1:3"])
@pytest.mark.fault("F5")
def test_long_multicast_is_fragmented_after_the_first(a, b, group):
    connect(a, b)
    ip(a, "route add 239.0.0.0/8 dev ib0")
    before = a.ib0.statistic("tx_dropped")

    traffic.Stream(a, b, group, join=True, size=8000).wait_for_more()

    assert 1 <= a.ib0.statistic("tx_dropped") - before < 5


@pytest.mark.light
@pytest.mark.fault("F5")
def test_a_smaller_receive_size_is_honoured(a, b):
    connect(a, b)
    b.port.patch_cm(Cm.REP, REP_PRIVATE_DATA + 4, (16384).to_bytes(4, "big"))

    a.ping(b.ip, "-s 30000")

    assert a.route_mtu(b.ip) == 16380
    a.ping(b.ip, f"-M do -s {16380 - 28}")


@pytest.mark.light
@pytest.mark.parametrize("family", ["ip", "ip6"])
@pytest.mark.parametrize("leave, come_back", [
    (lambda node: node.ib0.down(), lambda node: node.ib0.up()),
    (lambda node: node.port.cable_out(), lambda node: node.port.cable_in()),
    (lambda node: node.port.silence(), lambda node: node.port.silence(False)),
], ids=["down", "unplugged", "silent"])
def test_a_peer_that_was_absent_keeps_its_path_mtu(subnet, a, b, family, leave, come_back):
    connect(a, b)
    a.pin_neighbour(b)
    address = getattr(b, family)
    stream = traffic.Stream(a, b, address, size=30000, interval_us=200000)

    leave(b)
    a.guest.sleep(30)
    come_back(b)
    b.ib0.wait_for_carrier()

    stream.wait_for_more(1, timeout=4 if subnet.driver.name == "ours" else 10)
    assert a.route_mtu(address) in (None, 65520)
    a.ping(address, "-M do -s 30000", timeout=10)


@pytest.mark.light
def test_a_stall_of_our_own_does_not_lower_the_path_mtu(a, b):
    """The peer is heard all along, and replies to every connection request."""
    connect(a, b)
    stream = traffic.Stream(a, b, b.ip, size=30000, interval_us=500000)
    b.spawn(f"arping -b -I ib0 {a.ip}")

    a.port.stall_sends()
    a.guest.sleep(40)
    a.port.stall_sends(False)

    stream.wait_for_more(4)
    assert a.route_mtu(b.ip) is None


@pytest.mark.light
@pytest.mark.stock_falls_short("never falls back to datagrams")
@pytest.mark.parametrize("family", ["ip", "ip6"])
def test_a_peer_that_is_there_but_never_connects_gets_the_group_mtu(a, b, family):
    connect(a)
    a.pin_neighbour(b)
    a.port.drop_cm()
    address = getattr(b, family)

    traffic.Stream(a, b, address, size=8000, interval_us=200000)

    assert a.route_mtu(address) == 2044
