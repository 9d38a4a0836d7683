# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The driver cuts TCP and UDP into segments where the HCA does not."""

import contextlib
import re
import signal

import pytest

from lab.load import traffic
from lab.net.subnet import connect

pytestmark = pytest.mark.ours_only

BURST = 48  # two fit in the send ring, and a third does not


@contextlib.contextmanager
def driver_is_given_whole_packets(node):
    """A packet socket sees a packet after the stack has segmented it, if it does."""
    tcpdump = traffic.tcpdump(node, "-Q out -c1 greater 2200")
    yield
    tcpdump.wait(timeout=10)


@contextlib.contextmanager
def stack_checks_every_segment(node):
    """So that neither the HCA nor GRO vouches for any header."""
    node.run("ethtool -K ib0 rx off gro off")
    yield
    counters = node.run("nstat -as").out
    assert not [word for word in ("CsumErrors", "HdrErrors", "Truncated", "InErrors")
                if word in counters], counters


def with_fin_or_psh(tcpdump):
    """The flags, last sequence number and length of such packets, once a FIN has passed."""
    tcpdump.wait_for_output("Flags [F")
    found = re.findall(r"Flags \[([FP]+)\.\], seq (?:\d+:)?(\d+),.* length (\d+)",
                       tcpdump.stop().out)
    return [(flags, int(end), int(length)) for flags, end, length in found]


def stall(node):
    """With byte queue limits out of the way, so that it is the ring that fills."""
    node.write("/sys/class/net/ib0/queues/tx-0/byte_queue_limits/limit_min", "10000000")
    traffic.send(node, "192.0.2.2")
    node.guest.wait_for(lambda: not node.ib0.verbs_qp.sq_used, "the ring to empty")
    node.port.stall_sends()


@pytest.mark.light(but=["tavor"])
@pytest.mark.parametrize("profile", ["tavor", "arbel", "mlx4", "generic"])
def test_tcp_segments_have_sound_headers(a, b):
    with stack_checks_every_segment(b):
        for to in b.ip, b.ip6:
            with driver_is_given_whole_packets(a):
                traffic.transfer(a, b, to, traffic.MIB // 2 + 1)


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.parametrize("profile", ["tavor"])
def test_only_a_packets_last_segment_keeps_fin_and_psh(a, b):
    b.run("ethtool -K ib0 gro off")
    b.write("/proc/sys/net/ipv4/tcp_rmem", "4096 32768 32768")
    a.write("/proc/sys/net/ipv4/tcp_min_tso_segs", "32")  # or round-trip times choose the length
    # With whole packets, tcpdump's ring would have too few slots for a burst.
    tcpdumps = [traffic.tcpdump(node, f"-S -s 128 tcp and src {a.ip}") for node in (a, b)]

    # The FIN joins data that waits for the receiver's window to open. The segments are all
    # full, because Linux 6.1 would send a short one, and the FIN with it, in a packet of its own.
    size = 20 * (a.ib0.mtu - 52)
    receiver = traffic.Tool(b, "tcp-receive", port=9)
    receiver.process.signal(signal.SIGSTOP)
    traffic.Tool(a, "tcp-send", to=b.ip, port=9, bytes=size).wait()
    receiver.process.signal(signal.SIGCONT)

    assert receiver.wait()["received"] == size
    packets, segments = map(with_fin_or_psh, tcpdumps)
    assert any(flags == "FP" and length > a.ib0.mtu for flags, _, length in packets), packets
    assert {each[:2] for each in segments} == {each[:2] for each in packets}


@pytest.mark.light
@pytest.mark.parametrize("profile", ["tavor", "mlx4"])
def test_udp_segments_have_sound_headers(a, b):
    with stack_checks_every_segment(b):
        for to in b.ip, b.ip6:
            a.ping(to)
            # An odd size makes segments start at odd addresses, and straddle pages.
            with driver_is_given_whole_packets(a):
                traffic.deliver(a, b, to, 40, gso=40, size=1001)
            traffic.deliver(a, b, to, 3, size=1001)


@pytest.mark.light
@pytest.mark.parametrize("max_sge", [2, 3])
def test_the_stack_segments_what_has_too_many_pieces(subnet, b, max_sge):
    (a,) = subnet.add_nodes("a", max_sge=max_sge)

    with stack_checks_every_segment(b):
        traffic.transfer(a, b, b.ip6)
        traffic.deliver(a, b, b.ip, 40, gso=40, size=1400)


@pytest.mark.icount
def test_a_burst_that_does_not_fit_in_the_ring_waits_its_turn(a, b):
    a.ping(b.ip)
    listener = traffic.Listener(b)
    stall(a)

    traffic.send(a, b.ip, listener.port, 4 * BURST, gso=BURST)
    traffic.send(a, b.ip, listener.port, first=4 * BURST)
    assert 2 * BURST <= a.ib0.verbs_qp.sq_used < 3 * BURST
    a.port.stall_sends(False)

    listener.expect(4 * BURST + 1)


@pytest.mark.icount
@pytest.mark.parametrize("fault", [lambda port: port.fail_send(),
                                   lambda port: port.refuse_post_send(position=5)],
                         ids=["failed", "refused"])
@pytest.mark.light(but=["failed"])
@pytest.mark.plain_verbs
def test_every_segment_of_a_failed_burst_is_accounted_for(a, b, fault):
    def fates():
        counters = a.ib0.counters()
        return counters["tx_packets"] + counters["tx_errors"] + counters["tx_dropped"]

    for node in a, b:
        node.run("sysctl -w net.ipv6.conf.ib0.disable_ipv6=1")
    a.ping(b.ip)
    traffic.Listener(b, port=9)
    before = fates()

    fault(a.port)
    traffic.send(a, b.ip, count=BURST, gso=BURST)

    a.guest.wait_for(lambda: fates() >= before + BURST, "every segment to be counted", 3)
    a.guest.wait_for(lambda: a.ib0.statistic("tx_errors") >= BURST - 5, "the errors", 1)
    traffic.deliver(a, b, b.ip, BURST, gso=BURST)


@pytest.mark.icount
def test_going_down_frees_the_bursts_in_the_ring_and_behind_it(a, b):
    a.ping(b.ip)
    stall(a)
    traffic.send(a, b.ip, count=4 * BURST, gso=BURST)

    a.ib0.down()

    a.port.stall_sends(False)
    a.ib0.up()
    a.ib0.wait_until_ready()
    traffic.deliver(a, b, b.ip, BURST, gso=BURST)


@pytest.mark.icount
@pytest.mark.parametrize("profile", ["tavor"])
def test_bursts_from_before_a_change_of_mode_still_arrive(a, b):
    a.ping(b.ip6)
    listener = traffic.Listener(b)
    stall(a)
    traffic.send(a, b.ip6, listener.port, 3 * BURST, gso=BURST)

    connect(a)
    a.port.stall_sends(False)

    listener.expect(3 * BURST)
    transfer = traffic.Transfer(a, b, b.ip6)
    for mode in "datagram", "connected", "datagram":
        transfer.wait_for_more()
        a.ib0.set_mode(mode)
    transfer.finish()


@pytest.mark.icount
@pytest.mark.light(but=["tavor"])
@pytest.mark.parametrize("profile", ["tavor", "mlx4"])
def test_a_connection_is_given_whole_packets_and_sends_sound_segments(subnet):
    subnet.driver.load(recv_queue_size=64)
    a, b = subnet.add_nodes("a", "b")
    connect(a)
    a.run("ip link set ib0 mtu 2044")
    a.guest.wait_for(lambda: traffic.send(a, b.ip) or a.port.counters()["rc_sends"], "a connection")
    before = a.port.counters()

    with stack_checks_every_segment(b):
        for to in b.ip, b.ip6:
            a.ping(to)
            with driver_is_given_whole_packets(a):
                traffic.transfer(a, b, to, traffic.MIB // 2 + 1)
            traffic.deliver(a, b, to, 40, gso=40, size=1001)

    assert a.port.counters()["rc_sends"] - before["rc_sends"] > traffic.MIB // 2044


@pytest.mark.icount
def test_bursts_that_a_connection_has_no_room_for_keep_their_order(subnet):
    """The first waits for the connection, which takes one packet until that is acknowledged."""
    subnet.driver.load(recv_queue_size=32)
    a, b = subnet.add_nodes("a", "b")
    connect(a)
    a.pin_neighbour(b)
    listener = traffic.Listener(b)

    traffic.send(a, b.ip, listener.port, 10, gso=10, size=3000)
    listener.expect(10)
    a.port.stall_sends()
    traffic.send(a, b.ip, listener.port, 4 * BURST, first=10, gso=BURST)
    assert a.port.connections()[0].sq_used == 2 * BURST
    a.port.stall_sends(False)

    listener.expect(10 + 4 * BURST)


@pytest.mark.icount
@pytest.mark.light
@pytest.mark.parametrize("trusted", [False, True], ids=["summed", "trusted"])
def test_a_files_pages_cross_a_connection(a, b, trusted):
    for node in a, b:
        connect(node)
        node.ib0.trust_icrc(trusted)
        node.run("ip link set ib0 mtu 9000")
    b.spawn("iperf3 -s -1 --forceflush").wait_for_output("listening")

    with stack_checks_every_segment(b):
        a.run(f"iperf3 -c {b.ip} --zerocopy -n 4M")

    assert a.ib0.tx_drops() == 0 and a.port.counters()["rc_sends"] > 100
