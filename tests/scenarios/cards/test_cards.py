# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The everyday life of an interface over the real providers, behind a strict IOMMU."""

import pytest

from lab.load import traffic
from lab.net import cards, fabric
from lab.net.subnet import bond, connect

pytestmark = pytest.mark.iommu("strict")

GROUP = "239.1.2.3"


def exchange(a, b, size):
    for sender, receiver, to in (a, b, b.ip), (b, a, a.ip6):
        sender.ping(to)
        traffic.transfer(sender, receiver, to, traffic.MIB // 4)
        traffic.deliver(sender, receiver, to, count=3, size=size)


@pytest.mark.parametrize("card", cards.USUAL)
def test_both_modes_and_multicast_work_until_an_unload_under_traffic(subnet, a, b):
    assert a.read("/sys/class/net/ib0/device/vendor") == "0x15b3\n"
    group = traffic.Stream(a, b, GROUP, join=True, interval_us=100000)
    exchange(a, b, 1900)
    assert not a.port.counters()["rc_sends"]

    connect(a, b)
    for node in a, b:
        node.run("ip link set ib0 mtu 65520")
    exchange(a, b, 60000)
    assert a.port.counters()["rc_sends"] and b.port.counters()["rc_sends"]
    assert group.stop() == 0

    transfers = [traffic.Transfer(a, b, b.ip), traffic.Transfer(b, a, a.ip6)]
    for transfer in transfers:
        transfer.wait_for_more()
    subnet.driver.unload()

    assert subnet.fabric.objects() == {}


@pytest.mark.parametrize("card", ["connectx3", "arbel", "tavor"])
def test_a_bond_fails_over_and_its_card_is_pulled_under_traffic(subnet):
    b, = subnet.add_nodes("b")
    a, = subnet.add_nodes("a", up=False, ports=2)
    first, second = slaves = a.parents()
    bond(a, slaves, f"miimon 100 primary {first.name}")
    a.ping(b.ip)
    stream = traffic.Stream(b, a, a.ip, interval_us=50000)
    group = traffic.Stream(b, a, GROUP, join=True, join_on="bond0", interval_us=50000)
    before = second.port.counters()["rx_packets"]

    first.port.cable_out()

    a.guest.wait_for(lambda: second.port.counters()["rx_packets"] > before + 10, "the failover")
    stream.wait_for_more(5)
    group.wait_for_more(5)

    a.hca.remove()

    assert not any(name.startswith("ib") for name in a.listdir("/sys/class/net"))


@pytest.mark.ours_only
@pytest.mark.parametrize("card", ["connectx5"])
def test_a_rate_that_the_kernel_does_not_know_is_no_obstacle(subnet):
    a, b = subnet.add_nodes("a", "b", up=False)
    rules = [a.port.patch_sa(attribute, fabric.Bytes(rate, b"\x3f", b"\x3f"))
             for attribute, rate in [(fabric.ATTR_MCMEMBER_RECORD, fabric.MCMEMBER_RATE),
                                     (fabric.ATTR_PATH_RECORD, fabric.PATH_RATE)]]
    connect(a, b)

    for node in a, b:
        node.ib0.set_up(True)
        node.ib0.wait_for_carrier()

    traffic.Stream(a, b, b.ip, interval_us=100000)
    a.ib0.wait_for_connection()
    assert all(rule.hits for rule in rules)
    assert not a.ib0.counters()["verb_failures"]


@pytest.mark.ours_only
@pytest.mark.parametrize("card", ["connectx5"])
def test_an_unknown_rate_in_a_peers_alternate_path_is_no_obstacle(subnet, a, b):
    fields = [a.port.lid.to_bytes(2, "big"), b.port.lid.to_bytes(2, "big"),
              a.port.gid.packed, b.port.gid.packed, b"\0\0\0\x3f"]
    for index, field in enumerate(fields):
        offset = fabric.REQ_ALTERNATE_PATH + sum(map(len, fields[:index]))
        patch = a.port.patch_cm(fabric.Cm.REQ, offset, field)
    connect(a, b)

    traffic.Stream(a, b, b.ip, interval_us=100000)

    a.ib0.wait_for_connection(timeout=10)
    assert patch.hits
