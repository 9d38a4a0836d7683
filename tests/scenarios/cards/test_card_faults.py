# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What can befall only a card: its firmware fails or is slow, or its provider lets go of it."""

import re
import signal

import pytest

from lab.load import traffic
from lab.net import cards, wire
from lab.net.interface import interfaces
from lab.net.opensm import Partition
from lab.net.subnet import bond, connect, ip

pytestmark = pytest.mark.iommu("strict")

GROUP = "239.1.2.3"
CROWD = "239.2.0.1"
TRACING = "/sys/kernel/debug/tracing"


def on_cards(*usual, but=()):
    """make test takes the usual ones, and make test-all the rest."""
    return pytest.mark.parametrize("card", [
        pytest.param(name, marks=() if name in usual else pytest.mark.exhaustive)
        for name in cards.USUAL if name not in but])


def load(a, b):
    traffic.Stream(a, b, GROUP, join=True, interval_us=100000)
    for transfer in traffic.Transfer(a, b, b.ip), traffic.Transfer(b, a, a.ip6):
        transfer.wait_for_more()


def assert_returns(subnet, a, b, timeout=60):
    """The provider makes a new HCA of the card, and so a new interface appears."""
    __tracebackhide__ = True
    a.guest.wait_for(lambda: interfaces(a.guest, a.port), "a new interface", timeout)
    a.guest.kill_processes()
    assert not interfaces(a, a.port)
    subnet.configure(a)
    a.ping(b.ip)
    b.ping(a.ip6)


@pytest.mark.light
@on_cards("connectx5", "connectx3", "arbel")
def test_an_interface_returns_after_a_catastrophic_error(rig, subnet, card, a, b):
    connect(a, b)
    a.write("/sys/class/net/ib0/create_child", "0x8001")
    load(a, b)

    a.hca.die()

    assert_returns(subnet, a, b)
    assert re.search("device was reset successfully|Catastrophic error|health recovery",
                     a.guest.kernel_log())
    if card == "connectx3":
        rig.excuse_mlx4_deadlock()


@pytest.mark.exhaustive
@pytest.mark.icount
@pytest.mark.parametrize("card", ["connectx3"])
def test_an_interface_returns_after_the_firmware_has_hung(rig, subnet, a, b):
    """mlx4 resets the card when a command has gone unanswered for a minute. mthca does not."""
    rig.expected_reports = ["NETDEV WATCHDOG", "WARNING: .* dev_watchdog"]
    connect(a, b)
    traffic.Stream(a, b, b.ip, interval_us=500000)

    a.hca.die(loudly=False)

    assert_returns(subnet, a, b, timeout=120)
    assert "timed out (go bit" in a.guest.kernel_log()
    rig.excuse_mlx4_deadlock()


@pytest.mark.parametrize("card", ["tavor"])
@pytest.mark.parametrize("release", [
    pytest.param("6.1", marks=pytest.mark.kernel("6.1")),
    pytest.param("debug", marks=[pytest.mark.kernel("debug"), pytest.mark.exhaustive])])
def test_a_socket_may_hold_packets_of_a_card_that_has_gone(a, b, release):
    """Unmapping their buffers then would crash a kernel whose IOMMU had forgotten the card."""
    b.ping(a.ip)
    reader = traffic.Tool(a, "udp-receive", port=9).process
    reader.signal(signal.SIGSTOP)
    traffic.send(b, a.ip, count=5, size=1000)
    a.guest.wait_for(lambda: re.search(r":0009 .* 0+:0*[1-9A-F]", a.read("/proc/net/udp6")),
                     "the socket to hold datagrams")

    b.hca.remove()
    a.hca.unbind()
    a.guest.write(f"{TRACING}/events/iommu/unmap/enable", "1")
    reader.stop(signal.SIGKILL)

    # A page pool looks for its last pages once a second.
    a.guest.watch(lambda: "IOMMU:" not in a.guest.read(f"{TRACING}/trace"), "no unmapping", 2.5)
    a.guest.write(f"{TRACING}/events/iommu/unmap/enable", "0")


@pytest.mark.light
@on_cards("tavor")
def test_a_card_is_unbound_and_bound_again_with_children_a_bond_and_traffic(subnet):
    subnet.sm.reconfigure(Partition(), Partition(0x0001))
    b, = subnet.add_nodes("b")
    a, = subnet.add_nodes("a", up=False, ports=2)
    slaves = a.parents()
    for interface in *slaves, b.ib0:
        interface.set_mode("connected")
    bond(a, slaves, "miimon 100")
    for number, node in enumerate((a, b), 1):
        ip(node, "link add link ib0 name child type ipoib pkey 0x8001",
           f"address add 198.51.100.{number}/24 dev child", "link set child up")
    a.ping("198.51.100.2")
    traffic.Stream(a, b, "198.51.100.2", interval_us=50000)
    traffic.Transfer(b, a, a.ip).wait_for_more()

    a.hca.unbind()
    assert set(a.listdir("/sys/class/net")) <= {"bond0", "bonding_masters", "lo"}
    a.run("ip link delete bond0", check=False)
    a.hca.bind()

    assert_returns(subnet, a, b)


@pytest.mark.light
@pytest.mark.ours_only
@on_cards("connectx3", "arbel", but=["connectx5"])
def test_a_full_multicast_table_hurts_only_the_groups_that_do_not_fit(subnet, card):
    """mthca's table is as small as its parameter says. mlx4's is refused by the firmware."""
    small = card != "connectx3"
    subnet.fabric.load_provider(card, **{"num_mcg": 16} if small else {})
    a, b = subnet.add_nodes("a", "b", **{} if small else {"max_groups": 16})
    stream = traffic.Stream(b, a, GROUP, join=True, interval_us=50000)

    crowd = traffic.Listener(a, CROWD, spread=24)
    a.guest.wait_for_log("cannot attach to group", 30)
    late = traffic.Listener(a, "239.1.2.4")
    a.ping(b.ip)
    assert a.ib0.carrier and a.ib0.attached() < a.ib0.wanted()
    assert stream.stop() == 0

    crowd.close()
    a.ib0.wait_until_ready()
    a.guest.wait_for(lambda: traffic.send(b, "239.1.2.4", late.port) or late.report().received,
                     "the group that had to wait to be heard")


@pytest.mark.light
@on_cards("connectx3")
def test_slow_firmware_does_not_hold_up_traffic(a, b):
    connect(a, b)
    a.ping(b.ip)
    stream = traffic.Stream(a, b, b.ip, interval_us=10000)
    a.hca.slow_commands(30)
    commands = a.hca.counters()["commands"]

    traffic.Listener(a, CROWD, spread=20)
    a.write("/sys/class/net/ib0/create_child", "0x8001")
    a.guest.wait_for(lambda: wire.mgid("239.2.0.20") in a.ib0.attached(), "the groups")
    a.ib0.wait_until_ready()
    a.write("/sys/class/net/ib0/delete_child", "0x8001")

    assert a.hca.counters()["commands"] > commands + 60
    assert stream.stop() == 0
    a.ib0.down()
    a.ib0.up()
    a.ping(b.ip)


@pytest.mark.light
@pytest.mark.ours_only
@pytest.mark.parametrize("card", ["connectx3"])
def test_managed_steering_works_and_gives_the_address_that_stock_has(rig, subnet, card):
    subnet.fabric.load_provider(card, log_num_mgm_entry_size=-1)
    a, b = subnet.add_nodes("a", "b")
    ours = a.ib0.address
    stream = traffic.Stream(b, a, GROUP, join=True, interval_us=50000)

    a.hca.raise_qp_event(a.ib0.qpn)
    a.guest.wait_for(lambda: a.ib0.counters()["qp_resets"], "the reset")
    stream.wait_for_more()
    a.ping(b.ip)
    a.guest.kill_processes()

    subnet.driver.unload()
    rig.switch_driver("stock")
    subnet.driver.load()
    subnet.configure(a, b)
    connect(a)
    assert a.ib0.address == ours
