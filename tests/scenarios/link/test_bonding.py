# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Active-backup bonding. Node a has two ports in bond0; b is an ordinary node."""

import pytest

from lab.load import traffic
from lab.net.interface import Interface
from lab.net.opensm import Partition
from lab.net.subnet import bond, ip

pytestmark = pytest.mark.icount

GROUP = "239.1.2.3"
MIIMON = "miimon 100"
# Linux 7.3's bond loses its first announcement if it was briefly without an active slave.
ARP_MONITOR = "arp_interval 200 arp_ip_target 192.0.2.2 num_grat_arp 2"


@pytest.fixture
def a(subnet, b):
    return subnet.add_nodes("a", up=False, ports=2)[0]


@pytest.fixture
def b(subnet):
    return subnet.add_nodes("b")[0]


def active_slave(node, slaves):
    name = node.read("/sys/class/net/bond0/bonding/active_slave").strip()
    return next((slave for slave in slaves if slave.name == name), None)


def fail_over(node, slaves):
    """Returns the slave that has taken over."""
    old = node.guest.wait_for(lambda: active_slave(node, slaves), "an active slave")
    new, = (slave for slave in slaves if slave is not old)
    new.wait_for_carrier()
    old.port.cable_out()
    node.guest.wait_for(lambda: active_slave(node, slaves) is new, "the failover")
    old.port.cable_in()
    return new


@pytest.mark.light
@pytest.mark.parametrize("monitor", [MIIMON, ARP_MONITOR], ids=["miimon", "arp"])
@pytest.mark.parametrize("mode", ["datagram", "connected"])
def test_every_kind_of_traffic_survives_failovers(a, b, mode, monitor):
    slaves = a.parents()
    for interface in *slaves, b.ib0:
        interface.set_mode(mode)
    bond(a, slaves, monitor)
    size = 9000 if mode == "connected" else 1000
    a.run(f"ip link set bond0 mtu {size + 500}")
    streams = [traffic.Stream(b, a, a.ip, size=size, interval_us=100000),
               traffic.Stream(b, a, a.ip6, interval_us=100000),
               traffic.Stream(a, b, b.ip, size=size, interval_us=100000)]
    group = traffic.Stream(b, a, GROUP, join=True, join_on="bond0", interval_us=100000)

    for _ in range(2):
        slave = fail_over(a, slaves)

        a.guest.wait_for_value(lambda: Interface(a, "bond0", slave.port).address, slave.address, 1)
        # Sooner than b's neighbour entries could go stale by themselves
        for stream in streams:
            stream.wait_for_more(5, timeout=5)
        # OpenSM answers the new slave's join before it routes the group there.
        group.wait_for_more(5)
        assert group.listener.report().clean


@pytest.mark.light
@pytest.mark.fault("F8")
def test_the_first_gratuitous_arp_is_delivered_and_the_dead_port_is_quiet(a, b):
    slaves = a.parents()
    bond(a, slaves, f"{MIIMON} num_grat_arp 1")
    b.ping(a.ip)
    old = a.guest.wait_for(lambda: active_slave(a, slaves), "an active slave")

    old.port.cable_out()

    new, = (slave for slave in slaves if slave is not old)
    a.guest.wait_for(lambda: new.address.hex(":") in b.run(f"ip neigh show {a.ip}").out,
                     "b to learn the new address", 1)
    assert old.port.sa_requests_while_inactive() == 0


@pytest.mark.light
def test_a_bond_of_children_is_made_through_sysfs(subnet, a, b):
    subnet.sm.reconfigure(Partition(), Partition(0x0001))
    for parent in *a.parents(), b.ib0:
        parent.namespace.write(f"/sys/class/net/{parent.name}/create_child", "0x8001\n")
    slaves = [Interface(a, f"{parent.name}.8001", parent.port) for parent in a.parents()]
    a.guest.run("modprobe bonding max_bonds=0")
    a.write("/sys/class/net/bonding_masters", "+bond0\n")
    for file, text in (("mode", "active-backup"), ("miimon", "100"), ("slaves", "+ib0.8001"),
                       ("slaves", "+ib1.8001")):
        a.write(f"/sys/class/net/bond0/bonding/{file}", f"{text}\n")
    ip(a, "address add 198.51.100.1/24 dev bond0", "link set bond0 up")
    ip(b, "address add 198.51.100.2/24 dev ib0.8001", "link set ib0.8001 up")
    b.ping("198.51.100.1")

    fail_over(a, slaves)

    b.ping("198.51.100.1", timeout=5)


@pytest.mark.light(but=["miimon-a_cq_error"])
@pytest.mark.ours_only
@pytest.mark.parametrize("fault", [
    lambda slave: slave.port.hca.fail_cq(slave.verbs_qp.send_cq),
    lambda slave: slave.namespace.run(f"ethtool -G {slave.name} rx 1024"),
], ids=["a_cq_error", "larger_rings"])
@pytest.mark.parametrize("monitor", [f"{MIIMON} downdelay 1000", ARP_MONITOR],
                         ids=["miimon", "arp"])
def test_a_bond_follows_its_slaves_new_qp_without_a_failover(a, b, monitor, fault):
    slaves = a.parents()
    bond(a, slaves, monitor)
    b.ping(a.ip)
    slave = a.guest.wait_for(lambda: active_slave(a, slaves), "an active slave")
    before, losses = slave.address, slave.carrier_losses

    fault(slave)

    a.guest.wait_for(lambda: Interface(a, "bond0", slave.port).address == slave.address != before,
                     "the bond to take the new address", 1)
    for address in a.ip, a.ip6:
        b.ping(address, timeout=3)
    assert slave.carrier_losses == losses and active_slave(a, slaves) is slave


@pytest.mark.light(but=["driver_first"])
@pytest.mark.parametrize("steps", [
    "rmmod ib_ipoib bonding",
    "rmmod bonding ib_ipoib",
    "ip -n a link set ib0 nomaster; ip -n a link set ib1 nomaster; rmmod ib_ipoib bonding",
], ids=["driver_first", "bonding_first", "after_release"])
@pytest.mark.fault("F8c")
def test_any_order_of_unloading_is_safe_with_children_traffic_and_no_sm(subnet, a, b, steps):
    a.run("ip link add link ib0 name c type ipoib && ip link set c up")
    bond(a, a.parents(), MIIMON)
    traffic.Stream(a, b, b.ip)
    traffic.Stream(b, a, a.ip6)
    subnet.sm.stop()

    a.guest.run(steps, timeout=5)

    assert a.listdir("/sys/class/net") == ["lo"]
    assert subnet.fabric.objects() == {}


@pytest.mark.fault("F8a")
@pytest.mark.light
def test_a_bond_shuns_a_port_that_is_held_short_of_active(a, b):
    first, second = a.parents()
    bond(a, [first, second], MIIMON)
    a.run("ip link set bond0 type bond primary ib0")
    a.guest.wait_for_value(lambda: active_slave(a, [first, second]), first)

    first.port.hold("ARMED")

    first.port.wait_for_state("ARMED")
    a.guest.wait_for(lambda: active_slave(a, [first, second]) is second, "the failover")
    a.guest.watch(lambda: not first.carrier, "the held port has no carrier", 10)
    b.ping(a.ip, timeout=5)


@pytest.mark.fault("F8b")
@pytest.mark.light
def test_two_bonds_that_fail_over_at_once_find_each_other(subnet):
    a, b = subnet.add_nodes("a", "b", up=False, ports=2)
    slaves = {node: node.parents() for node in (a, b)}
    for node in a, b:
        bond(node, slaves[node], MIIMON)
    streams = [traffic.Stream(a, b, b.ip), traffic.Stream(b, a, a.ip6)]

    for port in [active_slave(node, slaves[node]).port for node in (a, b)]:
        port.cable_out()

    for stream in streams:
        stream.wait_for_more(20, timeout=5)
