# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Data arrives intact, at the cost in HCA work that the design promises."""

import collections

import pytest

from lab.load import traffic
from lab.net import wire
from lab.net.fabric import PROFILES

BURST = 32
POLL_BATCH = 16
OFFLOADS = {  # checksum, LSO
    "tavor": (False, False), "arbel": (True, False), "mlx4": (True, True),
    "mlx5": (True, True), "rdmavt": (False, False), "generic": (False, False),
}


def growth(read, action):
    """By how much each of the counters that read() returns grows during action()."""
    before = collections.Counter(read())
    action()
    return collections.Counter(read()) - before


@pytest.mark.light
@pytest.mark.parametrize("profile", PROFILES)
def test_tcp_arrives_intact_with_the_offloads_that_the_hca_has(subnet, a, b, profile):
    checksum, lso = OFFLOADS[profile]
    features = a.ib0.features()
    assert features["scatter-gather"]
    assert features["tx-checksum-ipv4"] == features["rx-checksumming"] == checksum
    # Our driver segments what the HCA cannot.
    assert features["tx-tcp-segmentation"] == (lso or subnet.driver.name == "ours")

    sent = growth(a.port.counters, lambda: traffic.transfer(a, b, b.ip))
    traffic.transfer(b, a, a.ip6)

    assert (bool(sent["tx_checksum"]), bool(sent["tx_lso"])) == (checksum, lso)
    for node in (a, b):
        assert "CsumErrors" not in node.run("nstat -as").out


@pytest.mark.light
@pytest.mark.parametrize("profile", ["mlx4"])
def test_offloads_can_be_turned_off(a, b):
    a.run("ethtool -K ib0 tx off rx off")

    sent = growth(a.port.counters, lambda: traffic.transfer(a, b, b.ip))

    assert sent["tx_packets"] and not sent["tx_checksum"] and not sent["tx_lso"]


@pytest.mark.light
@pytest.mark.parametrize("profile", ["mlx4"])
def test_a_bad_checksum_is_not_waved_through(a):
    # 192.0.2.9 sends UDP to port 9 of 192.0.2.1, with a sound IP checksum and a wrong UDP one.
    packet = bytes.fromhex("4500001e000000004011f6c4c0000209c0000201" "00090009000a1234" "6869")
    traffic.Listener(a, port=9)

    a.port.inject(a.ib0.qpn, wire.frame(wire.IPV4, packet))

    a.guest.wait_for(lambda: "UdpInCsumErrors" in a.run("nstat -as").out, "the stack's verdict")


@pytest.mark.light
def test_an_hca_with_few_sges_still_carries_tcp(subnet, b):
    (a,) = subnet.add_nodes("a", max_sge=2)

    traffic.transfer(a, b, b.ip)


@pytest.mark.icount
@pytest.mark.stock_falls_short("posts and completes packets one by one")
@pytest.mark.light
def test_a_burst_shares_doorbells_completions_and_receive_posts(a, b):
    packets = 20 * BURST
    a.ping(b.ip)
    received = b.port.counters()

    sent = growth(a.port.counters,
                  lambda: traffic.deliver(a, b, b.ip, packets, gso=BURST, interval_us=10000))

    assert sent["tx_packets"] >= packets
    assert sent["doorbells"] <= packets / 4
    assert sent["send_completions"] <= packets / 4
    assert b.port.counters()["recv_posts"] - received["recv_posts"] <= packets / 4


@pytest.mark.light
@pytest.mark.icount
def test_gro_merges_tcp_segments(a, b):
    def segments_per_frame():
        seen = growth(lambda: {"frames": b.ib0.statistic("rx_packets"), "segments": tcp_segments()},
                      lambda: traffic.transfer(a, b, b.ip))
        return seen["segments"] / seen["frames"]

    def tcp_segments():
        names, values = (line.split() for line in b.read("/proc/net/snmp").splitlines()
                         if line.startswith("Tcp:"))
        return int(values[names.index("InSegs")])

    assert segments_per_frame() < 0.5
    b.run("ethtool -K ib0 gro off")
    assert segments_per_frame() > 0.9


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.plain_verbs
def test_a_short_packet_does_not_overtake_one_that_gro_has_kept(a, b):
    a.pin_neighbour(b)
    traffic.deliver(a, b, b.ip)
    b.run("ethtool -K ib0 rx-gro-list on")
    b.run("echo 10000000000 > /sys/class/net/ib0/gro_flush_timeout")
    listener = traffic.Listener(b)

    for pair in range(3):  # since the driver's watchdog empties GRO once a second
        traffic.send(a, b.ip, listener.port, first=2 * pair, size=1000)
        traffic.send(a, b.ip, listener.port, first=2 * pair + 1, size=64)

    listener.expect(6)


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.plain_verbs
def test_a_short_packet_does_not_overtake_a_full_batch_of_the_same_poll(a, b):
    a.pin_neighbour(b)
    traffic.deliver(a, b, b.ip)
    b.run("ethtool -K ib0 rx-gro-list on")
    a.write("/sys/class/net/ib0/queues/tx-0/byte_queue_limits/limit_min", "10000000")
    listener = traffic.Listener(b)
    a.guest.sleep(3)  # for the reports of the first groups, which would join the batch

    a.port.stall_sends()
    traffic.send(a, b.ip, listener.port, count=POLL_BATCH, size=1000)
    traffic.send(a, b.ip, listener.port, first=POLL_BATCH, size=64)
    a.port.stall_sends(False)

    listener.expect(POLL_BATCH + 1)


@pytest.mark.light
def test_counters_count_packets_and_bytes(a, b):
    count, size = 10, 1000
    packet = size + 28
    a.pin_neighbour(b)
    for node in (a, b):
        node.run("sysctl -w net.ipv6.conf.ib0.disable_ipv6=1")
    traffic.deliver(a, b, b.ip)
    # IPv6's last reports may still wait for a join, or for their completion.
    a.guest.wait_for(lambda: not any(
        node.ib0.verbs_qp.sq_used
        or any(group["queuelen"] != "0" for group in node.ib0.groups().values())
        for node in (a, b)), "both to fall silent")
    sender, receiver = a.ib0.counters(), b.ib0.counters()

    traffic.deliver(a, b, b.ip, count, size=size)

    a.guest.wait_for(lambda: a.ib0.statistic("tx_packets") == sender["tx_packets"] + count, "TX")
    a.guest.wait_for_value(lambda: a.ib0.counters()["tx_bytes"] - sender["tx_bytes"],
                           count * (packet + 4))
    b.guest.wait_for_value(lambda: b.ib0.statistic("rx_packets") - receiver["rx_packets"], count)
    assert b.ib0.counters()["rx_bytes"] - receiver["rx_bytes"] == count * packet
    assert list(sender)[:8] == ["rx_packets", "tx_packets", "rx_bytes", "tx_bytes", "tx_errors",
                                "rx_dropped", "tx_dropped", "multicast"]


@pytest.mark.light
@pytest.mark.plain_verbs
def test_the_multicast_counter_leaves_out_broadcasts(a):
    capture = traffic.Capture(a, wire.TIPC)
    before = a.ib0.statistic("multicast")

    for mgid in (wire.mgid("224.0.0.1"), a.ib0.broadcast_mgid, wire.mgid("224.0.0.1")):
        a.port.inject(a.ib0.qpn, wire.frame(wire.TIPC, b"hello"), dgid=mgid)

    capture.wait_for(3)
    a.guest.wait_for_value(lambda: a.ib0.statistic("multicast"), before + 2)


@pytest.mark.icount
@pytest.mark.light
def test_a_full_send_queue_stops_the_stack_and_wakes_it_again(a, b):
    count = 200  # more than the ring holds, and less than the ring and the qdisc
    a.ping(b.ip)
    listener = traffic.Listener(b)

    a.port.stall_sends()
    traffic.send(a, b.ip, listener.port, count, gso=20)
    assert "backlog 0b" not in a.run("tc -s qdisc show dev ib0").out
    a.port.stall_sends(False)

    listener.expect(count)


@pytest.mark.light
@pytest.mark.stock_falls_short("has no byte queue limits")
def test_byte_queue_limits_see_what_is_in_flight(a, b):
    def in_flight():
        return int(a.ib0.sysfs("queues/tx-0/byte_queue_limits/inflight"))

    a.ping(b.ip)

    a.port.stall_sends()
    traffic.send(a, b.ip, size=1000)
    assert in_flight() > 0
    a.port.stall_sends(False)

    a.guest.wait_for(lambda: in_flight() == 0, "the queue to drain")


@pytest.mark.fault("F9c")
@pytest.mark.light
def test_segments_made_in_software_keep_their_address_through_a_qdisc(a, b):
    a.run("ethtool -K ib0 tso off gso on; tc qdisc replace dev ib0 root fq_codel")
    a.ping(b.ip)
    dropped = a.ib0.statistic("tx_dropped")

    traffic.transfer(a, b, b.ip, 4 * traffic.MIB)

    assert a.ib0.statistic("tx_dropped") == dropped and a.port.counters()["tx_lso"] == 0
