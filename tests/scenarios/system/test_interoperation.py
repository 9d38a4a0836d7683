# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Our driver in one guest, and the stock driver or our last release in another."""

import itertools

import pytest

from lab.load import traffic
from lab.net.cards import Hardware
from lab.net.interface import Interface
from lab.net.opensm import Partition
from lab.net.subnet import bond, connect, ip

MODES = ("datagram", "connected")
GROUP = "239.1.2.3"

# Two emulated guests with every checker on would starve each other.
on_debian = pytest.mark.kernel("6.12")
stock_on_verbs = pytest.mark.not_on_card(
    "the stock driver has no connected mode there, nor children in a node", only=["connectx5"])


@on_debian
@pytest.mark.parametrize("our_mode, stock_mode", [
    pytest.param(*modes, marks=[stock_on_verbs] * ("connected" in modes))
    for modes in itertools.product(MODES, MODES)])
def test_traffic_crosses_to_the_stock_driver_and_back(near, far, our_mode, stock_mode):
    near.ib0.set_mode(our_mode)
    far.ib0.set_mode(stock_mode)

    for sender, receiver, mode in (near, far, our_mode), (far, near, stock_mode):
        sender.ping(receiver.ip, "-s 60000")
        sender.ping(receiver.ip6, "-s 60000")
        for group in GROUP, "ff05::1:3":
            traffic.Stream(sender, receiver, group, join=True).stop()
        traffic.transfer(sender, receiver, receiver.ip, 8 * traffic.MIB)
        traffic.transfer(sender, receiver, receiver.ip6)
        assert bool(receiver.port.counters()["rc_receives"]) == (mode == "connected")


@on_debian
@pytest.mark.parametrize("far_driver",
                         ["stock", pytest.param("released", marks=pytest.mark.exhaustive)])
@pytest.mark.plain_verbs
def test_a_peer_that_knows_nothing_of_trust_icrc_gets_checksums(near, far):
    connect(near, far)
    near.ib0.trust_icrc()

    for sender, receiver in (near, far), (far, near):
        sender.ping(receiver.ip, "-M do -s 60000")
        traffic.transfer(sender, receiver, receiver.ip)
    traffic.deliver(near, far, far.ip, 20, gso=20, size=3000)
    assert near.ib0.status()["trust_icrc"].startswith("on, in effect on 0 outgoing and 0 ")

    # This asks the peer to end its connection.
    near.ib0.trust_icrc(False)
    near.guest.wait_for(lambda: far.ping(near.ip, "-M do -s 60000")
                        or near.ib0.counters()["conn_accepted"] > 1, "the peer to connect again")


@on_debian
@pytest.mark.exhaustive
@stock_on_verbs
def test_a_stock_peer_is_reached_again_after_its_reboot(two_guests, near, far):
    other, = two_guests.subnet.add_nodes("c")
    connect(near, far)
    near.ping(far.ip, "-M do -s 60000")
    near.ping(other.ip)
    bystander = traffic.Stream(near, other, other.ip, size=9000, interval_us=200000)
    traffic.Stream(near, far, far.ip, size=9000, interval_us=200000)

    two_guests.reboot_far()
    far = two_guests.add_far_node()
    connect(far)

    near.ping(far.ip, "-s 60000", timeout=90)
    near.guest.wait_for(lambda: len(near.port.connections()) - 1 == len(far.port.connections())
                        == 2, "one connection each way, and no stale one", 90)
    assert bystander.stop() == 0


@on_debian
@pytest.mark.exhaustive
def test_iperf3_to_a_stock_peer_survives_a_hundred_changes_of_mode(near, far):
    far.spawn("iperf3 -s -1 --forceflush").wait_for_output("listening")
    client = near.spawn(f"iperf3 -c {far.ip} -t 600 -b 20M --forceflush")
    client.wait_for_output("connected to")

    near.run("for i in $(seq 50); do for mode in connected datagram; do "
             "echo $mode > /sys/class/net/ib0/mode; done; done", timeout=120)

    received = far.ib0.statistic("rx_bytes")
    far.guest.wait_for(lambda: far.ib0.statistic("rx_bytes") > received + traffic.MIB,
                       "the stream to go on", 120)
    assert client.running()


@on_debian
@pytest.mark.exhaustive
@stock_on_verbs
def test_children_and_containers_reach_a_stock_peer(two_guests, near, far):
    subnet = two_guests.subnet
    subnet.sm.reconfigure(Partition(), Partition(0x0001))
    near.run("echo 0x8001 > /sys/class/net/ib0/create_child")
    # The stock driver would put a sysfs child in the initial namespace.
    ip(far, "link add link ib0 name ib0.8001 type ipoib pkey 0x8001")
    for number, node in enumerate((near, far), 1):
        ip(node, f"address add 198.51.100.{number}/24 dev ib0.8001", "link set ib0.8001 up")
    pod = subnet.add_container("p", near)
    ip(near, "link add link ib0 name c type ipoib", "link set c netns p")
    ip(pod, f"address add {pod.ip}/24 dev c", "link set c up")

    near.ping("198.51.100.2")
    far.ping(pod.ip)


@on_debian
@pytest.mark.exhaustive
def test_a_stock_peer_follows_a_bond_whose_port_is_disabled(two_guests, far):
    subnet = two_guests.subnet
    near, = subnet.add_nodes("a", up=False, ports=2)
    slaves = near.parents()
    bond(near, slaves, "miimon 100 primary ib0")
    near.guest.wait_for(lambda: Interface(near, "bond0", near.port).address == slaves[0].address,
                        "ib0 to be active")
    streams = [traffic.Stream(far, near, address, interval_us=100000)
               for address in (near.ip, near.ip6)]
    group = traffic.Listener(near, GROUP, dev="bond0")

    near.run(f"ibportstate -C {subnet.sm.port.hca.name} -D 0,{subnet.sm.port.number} "
             f"{near.port.switch_port} disable")

    near.guest.wait_for(lambda: Interface(near, "bond0", near.port).address == slaves[1].address,
                        "the bond to take ib1's address")
    for stream in streams:
        stream.wait_for_more()
    near.guest.wait_for(lambda: traffic.send(far, GROUP, group.port) or group.report().received,
                        "multicast to resume")
    subnet.fabric.reboot_switch()  # which enables the port again


@on_debian
@pytest.mark.exhaustive
def test_traffic_with_a_stock_peer_resumes_after_each_subnet_event(two_guests, near, far, card):
    sm = two_guests.subnet.sm
    if not Hardware(card).accelerated:  # where the stock driver has no connected mode
        connect(near, far)
    streams = [traffic.Stream(near, far, far.ip, interval_us=100000),
               traffic.Stream(far, near, GROUP, join=True, interval_us=100000)]

    def replug():
        near.port.cable_out()
        near.ib0.wait_for_carrier(False)
        near.port.cable_in()

    for event in sm.restart, lambda: sm.move(far.port), replug:
        event()
        for stream in streams:
            stream.wait_for_more(timeout=60)
