# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What an interface inherits from its partition's broadcast group."""

import pytest

from lab.load import traffic
from lab.net import wire
from lab.net.interface import Interface
from lab.net.opensm import Partition

UNUSUAL = Partition(qkey=0x1234ABC, sl=3, rate=2, mtu=1024, tclass=0x20, flow_label=0x12345)
INHERITED = ["qkey", "mtu", "rate", "SL", "TClass", "FlowLabel", "HopLimit", "pkey"]


def assert_mtu(a, b, mtu):
    a.guest.wait_for(lambda: a.ib0.mtu == b.ib0.mtu == mtu, f"an MTU of {mtu}")
    a.ping(b.ip, f"-M do -s {mtu - 28}")
    too_long = a.run(f"ping -c1 -M do -s {mtu - 27} {b.ip}", check=False)
    assert "message too long" in too_long.out.lower()


@pytest.mark.light
def test_the_qp_paths_and_new_groups_take_the_broadcast_groups_values(subnet):
    subnet.sm.restart(UNUSUAL)
    a, b = subnet.add_nodes("a", "b")

    assert a.ib0.qp.qkey == UNUSUAL.qkey
    assert_mtu(a, b, UNUSUAL.mtu - 4)
    assert a.ib0.paths()[b.port.gid]["SL"] == str(UNUSUAL.sl)

    traffic.Stream(a, b, "239.1.2.3", join=True).stop()
    traffic.Listener(a, "239.1.2.4")
    a.ib0.wait_until_ready()
    broadcast, created = map(subnet.sm.group, (a.ib0.broadcast_mgid, wire.mgid("239.1.2.4")))
    assert int(created["FlowLabel"], 0) == UNUSUAL.flow_label
    assert [created[field] for field in INHERITED] == [broadcast[field] for field in INHERITED]


@pytest.mark.light
def test_new_values_are_taken_up_at_a_rejoin(subnet, a, b):
    a.ping(b.ip)

    subnet.sm.restart(UNUSUAL)

    a.guest.wait_for(lambda: a.ib0.qp.qkey == b.ib0.qp.qkey == UNUSUAL.qkey, "the new Q_Key")
    assert_mtu(a, b, UNUSUAL.mtu - 4)
    traffic.Stream(a, b, "239.1.2.3", join=True)


@pytest.mark.light
def test_a_2k_group_gives_an_mtu_of_2044(a, b):
    assert_mtu(a, b, 2044)


@pytest.mark.parametrize("profile", ["mlx4"])
@pytest.mark.light
def test_a_4k_group_gives_an_mtu_of_4092(subnet):
    subnet.sm.restart(Partition(mtu=4096))
    a, b = subnet.add_nodes("a", "b")

    assert_mtu(a, b, 4092)
    traffic.transfer(a, b, b.ip6)


@pytest.mark.light
@pytest.mark.parametrize("profile", ["mlx4"])
def test_the_mtu_is_the_lower_of_the_groups_and_the_administrators(a):
    a.run("ip link set ib0 mtu 1500")
    a.port.cable_out()
    a.ib0.wait_for_carrier(False)
    a.port.cable_in()
    a.ib0.wait_until_ready()
    assert a.ib0.mtu == 1500

    a.run("ip link set ib0 mtu 4092")
    assert a.ib0.mtu == 2044

    assert a.run("ip link set ib0 mtu 4093", check=False).rc
    assert a.ib0.mtu == 2044


@pytest.mark.light(but=["while_up"])
@pytest.mark.icount
@pytest.mark.parametrize("up", [
    False, pytest.param(True, marks=pytest.mark.stock_falls_short("keeps the stack's old groups")),
], ids=["while_down", "while_up"])
def test_every_group_follows_the_scope_of_a_broadcast_address_that_is_set(subnet, up):
    subnet.sm.restart(Partition(scope=5))
    a, b = subnet.add_nodes("a", "b", up=False)
    wanted = a.ib0.broadcast.replace(b"\xff\x12", b"\xff\x15")

    for node in a, b:
        node.ib0.set_up(up)
        node.run(f"ip link set ib0 broadcast {wanted.hex(':')}")
        node.ib0.up()
        node.ib0.wait_for_carrier()

    a.ping(b.ip)
    a.ping(b.ip6)
    traffic.Stream(a, b, "239.1.2.3", join=True)
    if subnet.driver.name == "ours":  # the stock driver leaves old addresses on the stack's list
        b.ib0.wait_until_ready()
    assert {mgid.packed[1] for mgid in b.ib0.attached()} == {0x15}
    a.run("ip link add link ib0 name child type ipoib")
    assert Interface(a, "child", a.port).broadcast == a.ib0.broadcast == wanted


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.stock_falls_short("keeps the stack's old groups")
def test_a_group_from_before_a_new_scope_can_be_left(subnet):
    subnet.sm.restart(Partition(scope=5))
    a, = subnet.add_nodes("a", up=False)
    a.ib0.set_up(True)
    listeners = [traffic.Listener(a, "239.1.2.3"), traffic.Listener(a, "ff05::1:2:3")]
    scoped = a.ib0.broadcast.replace(b"\xff\x12", b"\xff\x15")
    a.run(f"ip link set ib0 broadcast {scoped.hex(':')}")
    a.ib0.wait_until_ready()
    before = a.ib0.attached()

    for listener in listeners:
        listener.close()

    a.guest.wait_for(lambda: len(before - a.ib0.attached()) == 2, "both groups to be left")
    assert a.ib0.wanted() == a.ib0.attached()


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.stock_falls_short("keeps it, and can send no broadcast")
def test_a_broadcast_address_that_is_no_group_is_put_back(a, b):
    a.run(f"ip link set ib0 broadcast {a.ib0.address.hex(':')}")

    assert a.ib0.broadcast == b.ib0.broadcast
    assert "broadcast address refused" in a.guest.kernel_log()
    a.ping(b.ip)
