# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Carrier means: port active, P_Key present, broadcast group joined and attached."""

import pytest

from lab.load import traffic
from lab.net import fabric, wire
from lab.net.opensm import Partition


def assert_no_carrier(node, seconds=20):
    __tracebackhide__ = True
    node.guest.watch(lambda: not node.ib0.carrier, "no carrier", seconds)


def sa_requests(node):
    """All but ib_core's own queries for ClassPortInfo."""
    counters = node.port.counters()
    return counters["sa_requests"] - counters["sa_other"]


@pytest.mark.light
@pytest.mark.icount
def test_carrier_waits_for_a_subnet_manager(subnet):
    subnet.sm.stop()
    (a,) = subnet.add_nodes("a", up=False)
    a.ib0.up()
    assert_no_carrier(a)

    subnet.sm.start()

    a.ib0.wait_until_ready()
    a.guest.wait_for(lambda: a.ib0.mtu == 2044, "the group's MTU")


@pytest.mark.light
def test_carrier_follows_the_cable(a):
    a.port.cable_out()
    a.ib0.wait_for_carrier(False)
    a.guest.wait_for(lambda: "NO-CARRIER" in a.run("ip link show ib0").out, "ip to say so", 5)

    a.port.cable_in()
    a.ib0.wait_for_carrier()
    assert a.ib0.broadcast_mgid in a.ib0.attached()


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.parametrize("state", ["DOWN", "ARMED"])
def test_nothing_is_sent_to_the_sa_while_the_port_is_not_active(a, b, state):
    a.ping(b.ip)
    a.port.cable_out() if state == "DOWN" else a.port.hold(state)
    a.port.wait_for_state(state)
    a.ib0.wait_for_carrier(False)
    requests = sa_requests(a)

    traffic.Listener(a, "239.1.2.3")
    traffic.send(a, f"{b.ip},239.1.2.4")
    a.ib0.down()
    a.ib0.up()

    assert_no_carrier(a)
    assert sa_requests(a) == requests


@pytest.mark.light
@pytest.mark.icount
def test_carrier_waits_for_the_broadcast_group_to_exist(subnet):
    subnet.sm.restart(Partition(ipoib=False))
    (a,) = subnet.add_nodes("a", up=False)
    a.ib0.up()
    a.port.wait_for_state("ACTIVE")
    assert_no_carrier(a)

    subnet.sm.reconfigure(Partition())

    a.ib0.wait_until_ready(timeout=60)


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.stock_falls_short("waits for the core to repeat the join, or longer")
def test_carrier_does_not_wait_for_a_request_that_was_lost_as_the_port_turned_active(a):
    a.port.hold("ARMED")
    a.port.wait_for_state("ARMED")
    a.guest.sleep(20)  # until the core has stopped asking for ClassPortInfo

    with a.port.mad_rule("drop", mgmt_class=fabric.CLASS_SA, count=1) as loss:
        a.port.release()
        a.port.wait_for_state()
        a.ib0.wait_for_carrier(timeout=0.1)
        assert loss.hits


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.parametrize("profile", ["mlx4"])  # whose port has a larger MTU than the group
def test_carrier_comes_as_soon_as_the_interface_has_the_groups_mtu(subnet):
    (a,) = subnet.add_nodes("a", up=False)
    assert a.ib0.mtu == 4092

    a.ib0.set_up(True)

    a.ib0.wait_for_carrier(timeout=0.5)
    assert a.ib0.mtu == 2044


@pytest.mark.light
@pytest.mark.icount
def test_carrier_waits_for_the_broadcast_group_to_be_attached(subnet):
    (a,) = subnet.add_nodes("a", up=False)
    a.hca.fail_verb("attach_mcast", count=fabric.FOREVER)
    a.ib0.up()
    a.guest.wait_for(lambda: a.hca.counters()["verb_faults"], "an attach to fail")
    assert_no_carrier(a, 5)

    subnet.fabric.clear_faults()

    a.ib0.wait_until_ready(timeout=60)


@pytest.mark.icount
@pytest.mark.stock_falls_short("does not return to the right set of groups")
def test_carrier_follows_the_pkey(subnet, a, b):
    subnet.sm.stop()

    a.set_pkeys()
    a.ib0.wait_for_carrier(False)
    requests = sa_requests(a)
    traffic.Listener(a, "239.1.2.3")
    assert_no_carrier(a)
    assert sa_requests(a) == requests

    subnet.sm.start()
    a.ib0.wait_until_ready(timeout=60)
    b.ping(a.ip)


@pytest.mark.light
def test_a_limited_member_talks_to_a_full_one(subnet, a, b):
    subnet.sm.reconfigure(Partition(members=f"ALL=full, {a.port.guid:#x}=limited"))
    a.guest.wait_for(lambda: a.ib0.qp.pkey == 0x7FFF, "the limited P_Key")

    a.ping(b.ip)
    assert a.ib0.broadcast == b.ib0.broadcast


@pytest.mark.light
def test_the_interface_moves_to_the_partition_at_index_0(subnet, a, b):
    address = a.ib0.address

    subnet.sm.reconfigure(Partition(), Partition(0x0123, first=True))

    for node in (a, b):
        a.guest.wait_for(lambda: node.ib0.broadcast[8:10] == b"\x81\x23", "the new broadcast")
    a.guest.wait_for_value(lambda: a.ib0.qp.pkey, 0x8123, 30)
    a.ping(b.ip)
    assert a.ib0.address == address
    traffic.Stream(a, b, "239.1.2.3", join=True)
    assert wire.mgid("239.1.2.3", pkey=0x8123) in b.ib0.attached()


@pytest.mark.fault("F7a")
@pytest.mark.light
@pytest.mark.icount
def test_an_interface_made_without_a_valid_pkey_works_once_it_has_one(subnet, b):
    subnet.driver.unload()
    a = subnet.add_container("a", b)
    subnet.sm.stop()
    b.set_pkeys()
    subnet.driver.load()
    subnet.configure(a, up=False)
    requests = sa_requests(a)
    a.ib0.up()
    assert_no_carrier(a, 10)
    assert sa_requests(a) == requests

    subnet.sm.start()

    a.ib0.wait_until_ready(timeout=60)
    subnet.add_nodes("c")[0].ping(a.ip)
    if subnet.driver.name == "ours":
        log = a.guest.kernel_log()
        assert log.count("the port lacks the P_Key") == log.count("ib0: carrier on") == 1


@pytest.mark.icount
@pytest.mark.light(but=["ip6"])
@pytest.mark.stock_falls_short("waits for the stack's next attempt")
@pytest.mark.parametrize("family, version", [("ip", 4), ("ip6", 6)], ids=["ip", "ip6"])
def test_a_neighbour_that_was_sought_in_vain_is_sought_again_with_the_carrier(a, b, c, family,
                                                                              version):
    address = getattr(b, family)
    # OpenSM routes no group that has one member, and answers a second one's join before it does.
    c.ping(address)
    a.write(f"/proc/sys/net/ipv{version}/neigh/ib0/retrans_time_ms", "600000")
    a.port.cable_out()
    a.guest.wait_for(lambda: a.ib0.sysfs("operstate") != "up", "the stack to notice")
    traffic.send(a, address)
    assert "INCOMPLETE" in a.run(f"ip neigh show {address}").out

    a.port.cable_in()

    a.guest.wait_for(lambda: "REACHABLE" in a.run(f"ip neigh show {address}").out, "an answer")
