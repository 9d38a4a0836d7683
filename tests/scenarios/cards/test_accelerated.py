# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""mlx5's accelerated path, and when it gives way to verbs. The debug kernel has two CPUs."""

import re

import pytest

from lab.build import kernels
from lab.load import traffic
from lab.net.fabric import FOREVER
from lab.net.interface import Interface
from lab.net.opensm import Partition
from lab.net.subnet import connect, ip

pytestmark = [pytest.mark.ours_only, pytest.mark.iommu("strict"),
              pytest.mark.parametrize("card", ["connectx5"])]

GROUP = "239.1.2.3"
CPUS = (0, 1)


def backend(interface):
    return interface.status()["backend"]


def wait_for_backend(interface, text):
    __tracebackhide__ = True
    interface.guest.wait_for(lambda: text in backend(interface), f"{interface} to say {text!r}")
    interface.wait_until_ready()


def receive_ring(node):
    """mlx5 has one more, of a single entry, to which it steers what it wants dropped."""
    ring, = (qp for qp in node.port.qps() if qp.type == "RQ" and qp.rq_size > 1)
    return ring


def add_child(node, number, options=""):
    ip(node, f"link add link ib0 name child {options} type ipoib pkey 0x8001",
       f"address add 198.51.100.{number}/24 dev child", "link set child up")
    return Interface(node, "child", node.port)


@pytest.mark.kernel("debug")  # which has two CPUs
def test_every_queue_carries_traffic_and_keeps_its_order(subnet, a, b):
    assert backend(a.ib0) == "accelerated, with 2 queues"
    a.pin_neighbour(b)
    listeners = {(to, cpu): traffic.Listener(b, GROUP if to == GROUP else None)
                 for to in (b.ip, GROUP) for cpu in CPUS}
    b.ib0.wait_until_ready()

    # Each flow starts while its destination is unknown, and goes on after the answer.
    a.port.delay_sa(500)
    senders = [traffic.Tool(a, "udp-send", to=to, port=listener.port, count=100, cpu=cpu,
                            interval_us=10000) for (to, cpu), listener in listeners.items()]
    for sender, listener in zip(senders, listeners.values()):
        sender.wait()
        listener.expect(100)
    assert all(a.ib0.counters()[f"tx{queue}_packets"] >= 200 for queue in CPUS)

    a.guest.wait_for(lambda: traffic.send(a, b.ip) or all(
        b.ib0.counters()[f"rx{queue}_packets"] for queue in CPUS), "RSS to use both queues")


@pytest.mark.light
def test_bursts_that_overfill_the_ring_arrive_whole_and_in_order(a, b):
    a.run("ethtool -G ib0 tx 64")
    a.pin_neighbour(b)
    a.ping(b.ip)
    assert a.ib0.features()["tx-udp-segmentation"]
    listener = traffic.Listener(b)
    a.port.stall_sends()

    traffic.send(a, b.ip, listener.port, count=96, gso=48)
    a.guest.wait_for(lambda: a.ib0.counters()["tx_queue_stopped"], "the ring to fill")
    a.port.stall_sends(False)

    listener.expect(96)


@pytest.mark.kernel("debug")
def test_modes_and_queues_change_under_traffic_from_both_cpus(a, b):
    a.ping(b.ip)
    streams = [traffic.Stream(a, b, b.ip, cpu=cpu, interval_us=20000) for cpu in CPUS]
    transfer = traffic.Transfer(a, b, b.ip6)

    for command in ("echo connected >/sys/class/net/ib0/mode", "ethtool -L ib0 combined 1",
                    "ethtool -L ib0 combined 2", "echo datagram >/sys/class/net/ib0/mode",
                    "ethtool -G ib0 rx 64 tx 128"):
        a.run(command)
        for stream in streams:
            stream.wait_for_more(3)

    transfer.finish()
    assert a.port.counters()["rc_sends"] and "accelerated" in backend(a.ib0)


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.cpus(6)
@pytest.mark.skipif("config.getoption('kernel') == '6.1'",
                    reason="Debian's 6.1 does not boot on six CPUs that take turns")
def test_connections_use_the_first_queues_and_follow_their_number(subnet, a, b):
    peers = subnet.add_tenants(b, "cdef")
    connect(a, *peers)
    streams = [traffic.Stream(a, peer, peer.ip, size=9000) for peer in peers]
    assert backend(a.ib0) == "accelerated, with 6 queues" and len(peers[0].ib0.channels()) == 1

    for count, spread in (6, [1] * 4), (2, [2, 2]), (5, [1, 1, 1, 1, 0]):
        a.ib0.set_channels(count)
        a.guest.wait_for_value(lambda: [each["outgoing"] for each in a.ib0.channels()], spread)
    peers[0].ib0.set_channels(3)

    assert len(peers[0].ib0.channels()) == 3
    for stream in streams:
        stream.wait_for_more()
        stream.stop()


@pytest.mark.icount
@pytest.mark.kernel("6.12")
def test_a_sender_that_blocked_while_the_provider_remade_its_queues_goes_on(a, b):
    """The provider starts its new queues without running what waits in their qdiscs."""
    a.pin_neighbour(b)
    b.pin_neighbour(a)
    for node in a, b:
        node.run("sysctl -w net.ipv6.conf.ib0.disable_ipv6=1")  # Any other packet would run them.
    a.guest.sleep(5)
    stream = traffic.Stream(a, b, b.ip, size=60000)
    a.hca.slow_commands(50, count=100)

    a.run("ethtool -G ib0 tx 2048")

    stream.wait_for_more(timeout=5)


@pytest.mark.exhaustive
def test_a_failed_send_is_survived_and_teardown_does_not_wait_for_its_repair(subnet, a, b):
    """Lockdep learns from the provider's repair that its workqueue takes the RTNL."""
    ip(a, "link add link ib0 name child type ipoib")
    a.port.fail_send()

    a.ping(b.ip)

    assert a.ib0.counters()["tx_recover"] == 1
    subnet.driver.unload()


@pytest.mark.exhaustive
@pytest.mark.kernel("6.12")
@pytest.mark.icount
@pytest.mark.cpus(2)
@pytest.mark.kernel_modules("sch_ingress", "cls_matchall", "act_skbedit")
@pytest.mark.parametrize("qkey", [0xB1B, 0x1234], ids=["connected", "verbs"])
def test_a_filter_may_choose_a_queue_that_has_no_ring_for_the_packet(subnet, qkey):
    subnet.sm.restart(Partition(qkey=qkey))
    a, b = subnet.add_nodes("a", "b")
    connect(*[a, b] * (qkey == 0xB1B))
    a.run("tc qdisc add dev ib0 clsact; "
          "tc filter add dev ib0 egress matchall action skbedit queue_mapping 1")

    traffic.transfer(a, b, b.ip)

    assert bool(a.port.counters()["rc_sends"]) == (qkey == 0xB1B)


@pytest.mark.light
def test_the_providers_features_come_through(subnet):
    subnet.driver.load(recv_queue_size=2048)
    a, b = subnet.add_nodes("a", "b")
    a.ping(b.ip)

    assert re.search(r"driver: ib_ipoib\nversion: \S+ accelerated\n", a.run("ethtool -i ib0").out)
    features = a.ib0.features()
    assert all(features[name] for name in ("tx-checksum-ipv6", "tx-tcp6-segmentation",
                                           "receive-hashing"))
    names = re.findall(r"(\S+): \d+", a.run("ethtool -S ib0").out)
    assert len(set(names)) == len(names) and {"joins", "rx0_packets"} <= set(names)
    assert a.run("ethtool -l ib0").out.endswith(f"Combined:\t{a.run('nproc').out}")
    a.run("ethtool -L ib0 combined 1")
    assert receive_ring(a).rq_size == 2048

    assert "idle beside" in a.ib0.status()["recv_ring"]
    a.run("ethtool -G ib0 rx 8 && ethtool -G ib0 rx 128")
    # An older mlx5 takes its default values whenever adaptive-rx changes.
    a.run("ethtool -C ib0 adaptive-rx off && ethtool -C ib0 rx-usecs 7 rx-frames 9")
    ring = receive_ring(a)
    cq = a.hca.cq(ring.recv_cq)
    assert (ring.rq_size, cq.moderation_us, cq.moderation_count) == (128, 7, 9)

    stamps = a.run("ethtool -T ib0").out
    assert "hardware-transmit" in stamps and "software-transmit" in stamps
    receiver = traffic.Tool(b, "stamp-receive", port=319)
    sent = traffic.Tool(a, "stamp-send", to=b.ip, port=319).wait()["us"]
    assert sent and abs(receiver.wait()["us"] - sent) < 1e6


@pytest.mark.light
def test_a_parameter_keeps_plain_verbs(subnet):
    subnet.driver.load(ipoib_enhanced=0)
    a, b = subnet.add_nodes("a", "b")

    traffic.transfer(a, b, b.ip)

    assert backend(a.ib0) == "verbs" and a.ib0.qp.type == "UD"
    assert "accelerated" not in a.run("ethtool -i ib0").out


@pytest.mark.light(but=["connectx5"])
def test_verbs_take_over_for_as_long_as_the_q_key_is_another(subnet, a, b):
    connect(b)
    a.ping(b.ip)
    address = a.ib0.address

    subnet.sm.restart(Partition(qkey=0x1234))

    for node in a, b:
        wait_for_backend(node.ib0, "verbs, because the accelerated path works only with the Q_Key")
    assert "ib0: using plain verbs, because" in a.guest.kernel_log()
    a.ping(b.ip)
    traffic.transfer(a, b, b.ip6, traffic.MIB // 4)
    assert not a.ib0.features()["receive-hashing"]

    subnet.sm.restart(Partition())

    for node in a, b:
        wait_for_backend(node.ib0, "accelerated,")
    a.ping(b.ip)
    traffic.Stream(a, b, GROUP, join=True)
    assert a.ib0.address == address and a.ib0.features()["receive-hashing"]


@pytest.mark.light
def test_a_child_works_with_a_larger_mtu_and_while_its_parent_is_down(subnet):
    subnet.sm.restart(Partition(), Partition(0x0001, mtu=4096))
    a, b = subnet.add_nodes("a", "b")
    children = [add_child(a, 1), add_child(b, 2)]
    for child in children:
        wait_for_backend(child, "accelerated,")
    traffic.deliver(b, a, "198.51.100.1", count=3, size=4000)
    assert children[0].mtu == 4092 and a.ib0.mtu == 2044

    a.ib0.down()
    children[0].up()

    wait_for_backend(children[0], "its parent, whose queues would receive for it, is down")
    b.ping("198.51.100.1", "-s 4000")

    a.ib0.up()

    wait_for_backend(children[0], "accelerated,")
    b.ping("198.51.100.1", "-s 4000")


@pytest.mark.light
def test_a_child_that_is_made_in_a_container_uses_verbs(subnet, a, b):
    """The provider would take whatever has the parent's index there for its parent."""
    pod = subnet.add_container("p", a)
    a.guest.run("modprobe veth")
    ip(pod, f"link add decoy index {a.ib0.sysfs('ifindex')} type veth")
    ip(a, "link add link ib0 name child netns p type ipoib")
    ip(pod, "address add 192.0.2.16/24 dev child", "link set child up")

    wait_for_backend(Interface(pod, "child", a.port), "it was made in another namespace")
    pod.ping(b.ip)


@pytest.mark.exhaustive
@pytest.mark.kernel("debug")
def test_a_child_with_too_few_queues_uses_verbs(subnet):
    subnet.sm.restart(Partition(), Partition(0x0001))
    a, b = subnet.add_nodes("a", "b")
    add_child(b, 2)

    wait_for_backend(add_child(a, 1, "numtxqueues 2"), "it was made with fewer queues")
    a.ping("198.51.100.2")


@pytest.mark.light
@pytest.mark.icount
def test_queues_that_stall_are_made_anew(a, b):
    a.ping(b.ip)
    address, losses = a.ib0.address, a.ib0.carrier_losses
    group = traffic.Stream(b, a, GROUP, join=True, interval_us=200000)
    stream = traffic.Stream(a, b, b.ip, interval_us=200000)

    a.port.stall_sends()
    a.guest.wait_for(lambda: a.ib0.counters()["qp_resets"], "the reset")
    a.port.stall_sends(False)

    stream.wait_for_more(3)
    group.wait_for_more(3)
    a.guest.wait_for_log("datagram sends work again", 10)
    assert a.ib0.address == address and a.ib0.carrier_losses <= losses + 2


@pytest.mark.light
@pytest.mark.icount
def test_groups_that_would_not_detach_at_down_are_attached_anew(subnet, a, b):
    a.hca.fail_verb("detach_mcast", FOREVER)
    a.ib0.set_up(False)
    a.ib0.set_up(True)
    a.guest.sleep(1)

    subnet.fabric.clear_faults()

    a.ib0.wait_until_ready()
    b.ping(a.ip)


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.parametrize("failures, path", [(2, "accelerated,"), (FOREVER, "verbs, because")])
def test_queues_that_cannot_be_made_are_tried_again_and_then_given_up(subnet, a, b, failures, path):
    a.ib0.down()
    a.hca.fail_verb("create_cq" if failures == FOREVER else "modify_qp", failures, skip=1)

    a.ib0.up()

    wait_for_backend(a.ib0, path)
    a.ping(b.ip)
    assert "cannot make the accelerated queues" in a.guest.kernel_log()
    subnet.fabric.clear_faults()
    a.ib0.down()
    a.ib0.up()
    wait_for_backend(a.ib0, "accelerated,")
    a.ping(b.ip)


@pytest.mark.exhaustive
@pytest.mark.icount
def test_a_child_in_a_container_survives_a_failure_to_make_its_queues(subnet, a, b):
    """The provider must not be made to look for the parent again, among the container's netdevs."""
    pod = subnet.add_container("p", a)
    a.guest.run("modprobe veth")
    ip(pod, f"link add decoy index {a.ib0.sysfs('ifindex')} type veth")
    ip(a, "link add link ib0 name child type ipoib", "link set child netns p")
    a.hca.fail_verb("create_cq", 2)

    ip(pod, "address add 192.0.2.16/24 dev child", "link set child up")

    pod.ping(b.ip)
    assert "cannot make the accelerated queues" in a.guest.kernel_log()
    ip(pod, "link delete child")


@pytest.mark.light
@pytest.mark.icount
def test_a_peers_announcements_renew_its_path_but_only_while_it_is_in_use(subnet, a, b):
    a.pin_neighbour(b)
    a.ping(b.ip)
    queries = a.ib0.counters()["path_queries"]
    b.run(f"arping -U -c3 -I ib0 {b.ip}")
    assert a.ib0.counters()["path_queries"] == queries

    subnet.sm.move(b.port)

    a.ping(b.ip, timeout=15)


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.parametrize("family", ["ip", "ip6"])
def test_a_peer_that_only_answers_datagrams_is_reached_by_them(a, b, family):
    connect(a)
    a.port.lose_rc_packets(FOREVER)
    traffic.Stream(a, b, getattr(b, family), interval_us=200000)

    a.guest.wait_for(lambda: a.ib0.counters()["conn_fallbacks"], "the fallback", 120)


@pytest.mark.exhaustive
@pytest.mark.parametrize("release", [
    pytest.param("6.1", marks=pytest.mark.kernel("6.1")),
    pytest.param(kernels.NEWEST, marks=[pytest.mark.kernel(kernels.NEWEST), pytest.mark.apart])])
def test_every_way_into_the_provider_works_on(subnet, release):
    """On 7.3 each of these holds, or must take, the netdev's instance lock."""
    subnet.sm.restart(Partition(), Partition(0x0001))
    a, b = subnet.add_nodes("a", "b")
    a.run("ethtool -L ib0 combined 1 && ethtool -G ib0 rx 128 && ethtool -C ib0 rx-usecs 7")
    child = add_child(a, 1)
    add_child(b, 2)
    wait_for_backend(child, "accelerated,")
    connect(a)
    a.run("ethtool -G child rx 128 && ip link set child type ipoib mode connected")
    traffic.transfer(a, b, "198.51.100.2")
    traffic.Stream(b, a, GROUP, join=True)
    assert traffic.Tool(b, "stamp-send", to=a.ip, port=319).wait()["us"]
    assert traffic.Tool(b, "udp-send", to=a.ip, port=9, count=3, stamps=1).wait()["stamps"] == 3

    a.ib0.down()
    a.run(f"ip link set ib0 address {a.ib0.address.hex(':')}")
    child.up()
    wait_for_backend(child, "verbs, because")
    a.ib0.up()
    wait_for_backend(child, "accelerated,")
    a.ping("198.51.100.2")


@pytest.mark.kernel("6.12")
@pytest.mark.parametrize("mode", ["datagram", "connected"])
def test_traffic_crosses_to_the_stock_drivers_accelerated_path(near, far, mode):
    assert "mlx5_core[ib_ipoib]" in far.run("ethtool -i ib0").out
    near.ib0.set_mode(mode)

    for sender, receiver in (near, far), (far, near):
        sender.ping(receiver.ip, "-s 10000")
        traffic.Stream(sender, receiver, GROUP, join=True).stop()
        traffic.transfer(sender, receiver, receiver.ip)
        traffic.transfer(sender, receiver, receiver.ip6)

    assert near.ib0.qp.type == "underlay"
