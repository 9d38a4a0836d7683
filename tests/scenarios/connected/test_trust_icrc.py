# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The private flag trust-icrc, with which a connection does without checksums."""

import re
import struct
from ipaddress import ip_address

import pytest

from lab.load import traffic
from lab.net import wire
from lab.net.fabric import REQ_PRIVATE_DATA, Cm
from lab.net.subnet import connect, ip

pytestmark = [pytest.mark.icount, pytest.mark.ours_only]

LONG = 9000
OFFER = b"IPIB" + (1).to_bytes(4, "big")
UDP_LENGTH = 72


def place(start, offset):
    return start // 2 << 6 | offset // 2


def in_effect(node):
    """On how many outgoing and accepted connections."""
    return tuple(map(int, re.findall(r"\d+", node.ib0.status()["trust_icrc"])))


def trust(*nodes):
    for node in nodes:
        node.ib0.set_mode("connected")
        node.ib0.trust_icrc()


def arrives_with_checksum(a, b, to):
    tcpdump = traffic.tcpdump(b, "-vv -c1 -Q in udp")
    traffic.deliver(a, b, to, size=LONG)
    return "udp sum ok" in tcpdump.wait().out


def stack_counter(node, name):
    return int(re.findall(rf"{name} +(\d+)", node.run("nstat -asz").out)[0])


def send_with_wrong_checksum(a, next_hop, to, reserved=0):
    """A UDP packet for port 9, from a packet socket, with these bits in the reserved field."""
    header = struct.pack("!BBHHHBBH4s4s", 0x45, 0, 20 + UDP_LENGTH, 1, 0, 64, 17, 0,
                         ip_address(a.ip).packed, ip_address(to).packed)
    header = header[:10] + struct.pack("!H", -sum(struct.unpack("!10H", header)) % 0xFFFF) \
        + header[12:]
    udp = struct.pack("!4H", 9, 9, UDP_LENGTH, 0x1234).ljust(UDP_LENGTH, b"x")
    traffic.send_frame(a, next_hop.ib0.address + struct.pack("!HH", wire.IPV4, reserved)
                       + header + udp)


def route_through(b, a, c):
    """From a to c, in IPv4 and IPv6, with every checksum checked by c's stack."""
    b.run("sysctl -w net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 "
          "net.ipv4.conf.all.send_redirects=0 net.ipv4.conf.ib0.send_redirects=0")
    a.run("sysctl -w net.ipv6.conf.ib0.accept_redirects=0")
    ip(a, f"route add {c.ip} via {b.ip}", f"route add {c.ip6} via {b.ip6}")
    c.run("ethtool -K ib0 rx off")
    a.pin_neighbour(b)
    b.pin_neighbour(c)


@pytest.mark.light
@pytest.mark.parametrize("ends", ["", "a", "b", "ab"], ids=["none", "sender", "receiver", "both"])
def test_checksums_are_left_out_only_if_both_ends_offer_it(nodes, a, b, ends):
    assert "trust-icrc: off" in a.run("ethtool --show-priv-flags ib0").out
    connect(a)
    trust(*(nodes[name] for name in ends))
    both = ends == "ab"

    for to in b.ip, b.ip6:
        assert arrives_with_checksum(a, b, to) != both

    assert (in_effect(a)[0], in_effect(b)[1]) == (both, both)


@pytest.mark.parametrize("mtu", [65520, pytest.param(LONG, marks=pytest.mark.light)])
def test_tcp_and_bursts_arrive_without_checksums(subnet, mtu):
    subnet.driver.load(recv_queue_size=32)
    a, b = subnet.add_nodes("a", "b")
    trust(a, b)
    ip(a, f"link set ib0 mtu {mtu}")
    a.ping(b.ip, f"-s {LONG}")
    tcpdump = traffic.tcpdump(b, "-vv -c1 -Q in udp")

    for to in b.ip, b.ip6:
        traffic.transfer(a, b, to, traffic.MIB // 2 + 1)
        traffic.deliver(a, b, to, 40, gso=40, size=1001)

    assert "bad udp cksum" in tcpdump.wait().out and b.ib0.statistic("rx_errors") == 0


@pytest.mark.light
def test_the_flag_changes_under_traffic_at_either_end_and_nothing_is_lost(a, b):
    trust(a, b)
    a.pin_neighbour(b)
    streams = [traffic.Stream(a, b, b.ip, size=size, interval_us=1000) for size in (64, LONG)]

    for node, on in (b, False), (b, True), (a, False), (a, True):
        accepted = b.ib0.counters()["conn_accepted"]
        node.ib0.trust_icrc(on)
        a.guest.wait_for(lambda: b.ib0.counters()["conn_accepted"] > accepted, "a new connection")
        a.guest.wait_for_value(lambda: (in_effect(a)[0], in_effect(b)[1]), (on, on))

    assert [stream.stop() for stream in streams] == [0, 0]
    assert a.ib0.counters()["conn_failures"] == 0


@pytest.mark.light
def test_a_peer_that_ignores_the_request_to_connect_again_is_not_trusted_for_long(a, b):
    trust(a, b)
    stream = traffic.Stream(a, b, b.ip, size=LONG, interval_us=200000)
    assert in_effect(b)[1] == 1
    b.port.drop_cm(Cm.DREQ)

    b.ib0.trust_icrc(False)

    b.guest.wait_for_value(lambda: in_effect(b)[1], 0, 15)
    stream.wait_for_more(timeout=30)


@pytest.mark.light
def test_an_unused_connection_that_the_peer_has_made_anew_is_no_failure(a, b):
    connect(a)
    a.pin_neighbour(b)
    traffic.deliver(a, b, b.ip)
    a.guest.wait_for(a.port.connections, "the connection, which the datagram did not wait for")
    a.guest.watch(a.port.connections, "the connection stays", 1.5)

    b.ib0.trust_icrc()

    a.guest.wait_for(lambda: not a.port.connections(), "it to end")
    assert a.ib0.counters()["conn_failures"] == 0


@pytest.mark.light
@pytest.mark.parametrize("profile", ["tavor", "mlx4"])
@pytest.mark.parametrize("mode", ["datagram", "connected"])
def test_a_forwarded_packet_leaves_with_a_true_checksum(a, b, c, mode):
    trust(a, b)
    route_through(b, a, c)
    ip(a, "link set ib0 mtu 2044")
    a.ping(b.ip)
    a.guest.wait_for(lambda: traffic.send(a, b.ip) or in_effect(a)[0], "the connection")
    b.ib0.set_mode(mode)

    for to in c.ip, c.ip6:
        traffic.deliver(a, c, to, 3, size=1001)
        traffic.deliver(a, c, to, 20, gso=20, size=1001)
        traffic.transfer(a, c, to, traffic.MIB // 2)

    assert b.port.counters()["rc_receives"] > 500 and "CsumErrors" not in c.run("nstat -as").out


@pytest.mark.light
@pytest.mark.parametrize("profile", ["tavor", "mlx4"])
def test_a_packet_that_falls_back_to_a_datagram_has_a_true_checksum(a, b):
    trust(a, b)
    b.run("ethtool -K ib0 rx off")
    traffic.deliver(a, b, b.ip, size=LONG)
    a.port.drop_cm(Cm.REQ)
    a.port.fail_rc_send()
    traffic.send(a, b.ip)
    a.guest.wait_for(lambda: a.ib0.counters()["conn_failures"], "the connection to break")

    for to in b.ip, b.ip6:
        traffic.deliver(a, b, to, 3, size=1001)
        traffic.deliver(a, b, to, 20, gso=20, size=1001)


@pytest.mark.light
@pytest.mark.parametrize("forwarded", [False, True], ids=["sent", "forwarded"])
def test_a_wrong_checksum_is_never_blessed(a, b, c, forwarded):
    trust(b, c)
    route_through(b, a, c)
    traffic.Listener(c, port=9)
    traffic.deliver(b, c, c.ip, count=2, size=LONG)
    assert in_effect(c) == (0, 1)

    send_with_wrong_checksum(*((a, b) if forwarded else (b, c)), c.ip, place(20, 6))

    c.guest.wait_for_value(lambda: stack_counter(c, "UdpInCsumErrors"), 1)


@pytest.mark.light
@pytest.mark.parametrize("offer, trusted", [
    (OFFER, True), (b"IPIB\xff\xff\xff\xff", True), (b"IPIB\xff\xff\xff\xfe", False),
    (b"\xff" * 8, False),
], ids=["offer", "more_offers", "other_offers", "garbage"])
def test_a_checksums_place_is_heeded_only_after_an_offer_and_is_checked(a, b, offer, trusted):
    """The sender is made to offer without knowing it, and so passes the field on as it is."""
    connect(a)
    trust(b)
    listener = traffic.Listener(b, port=9)
    a.port.patch_cm(Cm.REQ, REQ_PRIVATE_DATA + 8, offer)
    traffic.deliver(a, b, b.ip, count=2, size=LONG)
    impossible = [place(0, 6), place(18, 6), place(20, UDP_LENGTH), place(92, 0), 0xFFFF]

    for reserved in *impossible, place(20, 6):
        send_with_wrong_checksum(a, b, b.ip, reserved)

    b.guest.wait_for_value(
        lambda: (b.ib0.counters()["rx_drop_malformed"], listener.report().corrupt,
                 stack_counter(b, "UdpInCsumErrors")),
        (len(impossible), 1, 0) if trusted else (0, 0, len(impossible) + 1))
