# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Connections are spread over channels, each of which has its own queues and vector."""

import pytest

from lab.load import traffic
from lab.net import queues
from lab.net.fabric import Cm
from lab.net.subnet import connect, ip

pytestmark = [pytest.mark.ours_only,
              pytest.mark.parametrize("profile", ["mlx4"])]  # which has four vectors

LONG = 9000


def on_four_cpus(scenario):
    for mark in pytest.mark.kernel("6.12"), pytest.mark.icount, pytest.mark.cpus(4):
        scenario = mark(scenario)
    return scenario


def limits(node, name="ib0"):
    """The most channels, and the current number."""
    lines = node.run(f"ethtool -l {name}").out.splitlines()
    return tuple(int(line.split()[1]) for line in lines if line.startswith("Combined"))


def hub_and_peers(subnet, count):
    subnet.driver.load(recv_queue_size=16)
    hub, host = subnet.add_nodes("a", "b")
    peers = subnet.add_tenants(host, "cdefghij"[:count])
    connect(hub, *peers)
    for peer in peers:
        hub.pin_neighbour(peer)
        peer.pin_neighbour(hub)
    return hub, peers


def streams_both_ways(hub, peers, interval_us=20000):
    return [traffic.Stream(*ends, ends[1].ip, size=LONG, interval_us=interval_us)
            for peer in peers for ends in ((hub, peer), (peer, hub))]


def wait_for_spread(hub, counts):
    __tracebackhide__ = True
    hub.guest.wait_for_value(
        lambda: [(each["outgoing"], each["accepted"]) for each in hub.ib0.channels()],
        [(count, count) for count in counts], 20)


@on_four_cpus
def test_a_parent_has_a_channel_for_each_cpu_and_a_child_one(subnet, a):
    ip(a, "link add link ib0 name child type ipoib", "link set child up")
    cqs = len(a.hca.records("cqs"))
    assert (limits(a), limits(a, "child")) == ((4, 4), (4, 1))

    a.run("ethtool -L child combined 3")

    assert limits(a, "child") == (4, 3)
    assert sorted(a.listdir("/sys/class/net/child/queues")) == [
        f"{direction}-{queue}" for direction in ("rx", "tx") for queue in range(3)]
    assert len(a.hca.records("cqs")) == cqs and not a.hca.srqs()
    for words in "combined 5", "combined 0", "rx 2", "tx 2", "other 1":
        assert a.run(f"ethtool -L ib0 {words}", check=False).rc and limits(a) == (4, 4), words


@on_four_cpus
def test_an_hca_with_one_vector_has_one_channel(subnet):
    a, = subnet.add_nodes("a", profile="tavor")

    assert limits(a) == (1, 1) and "qdisc mq" not in a.run("ip link show ib0").out


@on_four_cpus
def test_peers_are_spread_evenly_and_each_queue_shows_its_share(subnet):
    hub, peers = hub_and_peers(subnet, 8)

    for peer in peers:
        traffic.deliver(hub, peer, peer.ip, count=50, size=LONG)
        traffic.deliver(peer, hub, hub.ip, count=50, size=LONG)

    wait_for_spread(hub, [2] * 4)
    vectors = [{hub.hca.cq(cq).vector for cq in (qp.send_cq, qp.recv_cq)}
               for qp in hub.port.connections()]
    assert all(len(each) == 1 for each in vectors) and len(set().union(*vectors)) == 4
    assert len(hub.hca.srqs()) == 4
    for direction in "rx", "tx":
        assert queues.packets(hub.ib0, direction)[1:] == [100] * 3
    ids = queues.napi_ids(hub.ib0, "rx") + queues.napi_ids(hub.ib0, "tx")
    assert all(ids) and len(set(ids)) == 8
    assert {hub.ib0.sysfs(f"queues/tx-{queue}/xps_cpus") for queue in range(4)} == set("1248")

    hub.ib0.set_channels(2)
    assert queues.total_packets(hub.ib0, "rx") >= 400 > sum(queues.packets(hub.ib0, "rx"))


@on_four_cpus
def test_the_number_changes_under_traffic_and_nothing_is_lost(subnet):
    hub, peers = hub_and_peers(subnet, 4)
    streams = streams_both_ways(hub, peers, 5000)
    streams += [traffic.Stream(hub, peers[3], peers[3].ip6, interval_us=500),
                traffic.Stream(peers[3], hub, hub.ip6, interval_us=500)]
    wait_for_spread(hub, [1] * 4)

    for count, spread in (2, [2, 2]), (1, [4]), (4, [1] * 4):
        hub.ib0.set_channels(count)
        wait_for_spread(hub, spread)

    assert [stream.stop() for stream in streams] == [0] * len(streams)
    counters = hub.ib0.counters()
    # Two peers have moved, two more, and then three.
    assert (counters["conn_established"], counters["conn_failures"]) == (4 + 2 + 2 + 3, 0)


def test_channels_come_and_go_while_both_cpus_send(subnet):
    if len(subnet.guest.read("/proc/stat").split("\ncpu")) < 3:
        pytest.skip("this kernel's guest has one CPU")
    hub, peers = hub_and_peers(subnet, 2)
    for node in hub, *peers:
        node.ib0.trust_icrc()
    transfers = [traffic.Transfer(hub, peers[0], peers[0].ip),
                 traffic.Transfer(peers[1], hub, hub.ip6)]
    streams = [traffic.Stream(hub, peers[1], peers[1].ip, cpu=cpu, gso=4, interval_us=100000)
               for cpu in (0, 1)]

    for command in ("ethtool -L ib0 combined 1", "ethtool -L ib0 combined 2",
                    "echo datagram >/sys/class/net/ib0/mode",
                    "echo connected >/sys/class/net/ib0/mode"):
        hub.run(command)
        for stream in streams:
            stream.wait_for_more(8)

    for transfer in transfers:
        transfer.finish()
    hub.ib0.down()


@on_four_cpus
@pytest.mark.parametrize("fault", [
    lambda hca, sender, receiver: hca.raise_srq_event(receiver.srq),
    lambda hca, sender, receiver: hca.fail_cq(receiver.recv_cq),
    lambda hca, sender, receiver: hca.fail_cq(sender.send_cq),
], ids=["srq", "receive_cq", "send_cq"])
def test_no_other_channel_notices_a_failed(subnet, fault):
    hub, peers = hub_and_peers(subnet, 2)
    streams = streams_both_ways(hub, peers[:1])
    sender, receiver = sorted(hub.port.connections(), key=lambda qp: qp.srq)
    bystanders = streams_both_ways(hub, peers[1:])
    others = {qp.qpn for qp in hub.port.connections()} - {sender.qpn, receiver.qpn}
    address = hub.ib0.address

    fault(hub.hca, sender, receiver)

    hub.guest.wait_for(lambda: sum(hub.ib0.counters()[name] for name in (
        "conn_accepted", "conn_established")) == 5, "a new connection")
    for stream in streams:
        stream.wait_for_more()
    assert [stream.stop() for stream in bystanders] == [0, 0]
    assert others < {qp.qpn for qp in hub.port.connections()} and hub.ib0.address == address


@on_four_cpus
@pytest.mark.kernel_modules("sch_tbf")
def test_packets_in_the_first_qdisc_are_not_overtaken_when_a_peer_gets_its_queue(subnet):
    hub, (first, second) = hub_and_peers(subnet, 2)
    traffic.deliver(hub, first, first.ip, size=LONG)
    hub.run("tc qdisc replace dev ib0 root handle 1: mq; "
            "tc qdisc replace dev ib0 parent 1:1 tbf rate 4mbit burst 2000 limit 1000000")
    second.port.delay_cm(50, Cm.REP)

    traffic.deliver(hub, second, second.ip, count=100, size=1000, interval_us=1000)
    traffic.deliver(hub, second, second.ip, count=100, size=1000)

    assert " 100 pkt" in hub.run("tc -s qdisc show dev ib0 parent 1:2").out


@on_four_cpus
@pytest.mark.kernel_modules("sch_ingress", "cls_matchall", "act_skbedit")
@pytest.mark.parametrize("mode", ["datagram", "connected"])
def test_traffic_that_a_filter_puts_on_another_queue_arrives(a, b, mode):
    a.ib0.set_mode(mode)
    a.run("tc qdisc add dev ib0 clsact; "
          "tc filter add dev ib0 egress matchall action skbedit queue_mapping 2")

    a.ping(b.ip)
    traffic.deliver(a, b, b.ip, count=200, size=1000, interval_us=100)
    traffic.Stream(a, b, "239.1.2.3", join=True).stop()
    traffic.transfer(a, b, b.ip)

    assert bool(a.port.counters()["rc_sends"]) == (mode == "connected")
