# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Connected mode between two healthy nodes."""

import errno

import pytest

from lab.load import traffic
from lab.net.fabric import CLASS_CM, REQ_SERVICE_ID, Bytes, Cm
from lab.net.subnet import connect

MODE = "/sys/class/net/ib0/mode"
LONGEST_PING = "-M do -s 65492"


@pytest.fixture
def nodes(request, subnet):
    """With a small SRQ: the checkers take longer over a full one than a packet may wait."""
    subnet.driver.load(recv_queue_size=32)
    names = [name for name in "abc" if name in request.fixturenames]
    return dict(zip(names, subnet.add_nodes(*names)))


@pytest.mark.light
@pytest.mark.stock_falls_short("has no offloads in connected mode")
def test_the_mode_sets_the_mtu_and_keeps_the_offloads(a):
    offloads = a.ib0.features()
    assert a.read(MODE) == "datagram\n"

    connect(a)
    assert (a.read(MODE), a.ib0.mtu) == ("connected\n", 65520)
    assert a.ib0.features() == offloads
    assert a.run("ip link set ib0 mtu 65521", check=False).rc
    a.run("ip link set ib0 mtu 9000")
    connect(a)
    assert a.ib0.mtu == 9000

    a.ib0.set_mode("datagram")
    assert (a.ib0.mtu, a.ib0.features()) == (2044, offloads)
    assert a.ib0.carrier


@pytest.mark.light
@pytest.mark.ours_only
def test_the_mode_is_read_as_people_type_it(a):
    for text in ("connected", "datagram\r\n", "  connected \n", "\tdatagram"):
        a.write(MODE, text)
        assert a.ib0.sysfs("mode") == text.strip()

    for text in ("x\n", "\n", "connect\n", "connected now\n", "connected\0", "connected" * 20):
        with pytest.raises(OSError) as refusal:
            a.write(MODE, text)
        assert (refusal.value.errno, a.ib0.sysfs("mode")) == (errno.EINVAL, "datagram")


@pytest.mark.light(but=["no_srq"])
@pytest.mark.parametrize("limits, mtu", [
    ({}, 65520),
    ({"max_srq_sge": 0}, 65520),
    ({"max_srq_sge": 3, "max_sge": 3}, 3 * 4096 - 16),
], ids=["srq", "no_srq", "few_sges"])
def test_connections_carry_the_longest_packets_with(subnet, limits, mtu):
    subnet.driver.load(recv_queue_size=32)
    a, b = subnet.add_nodes("a", "b", **limits)
    connect(a, b)
    assert a.ib0.mtu == mtu

    a.ping(b.ip, f"-M do -s {mtu - 28}")
    traffic.transfer(a, b, b.ip6, 2 * traffic.MIB)

    assert b.port.counters()["rc_receives"] > 2 * traffic.MIB // mtu
    assert bool(b.hca.srqs()) == (limits.get("max_srq_sge") != 0)


@pytest.mark.light
@pytest.mark.ours_only
def test_a_node_in_datagram_mode_accepts_a_connection_that_grants_no_access(a, b):
    connect(a)
    a.pin_neighbour(b)

    traffic.deliver(a, b, b.ip, count=5, size=30000)

    # The sender counts a packet when it has been acknowledged.
    a.guest.wait_for_value(lambda: [row["packets"] for row in a.ib0.connections("out")], ["5"])
    (out,), (accepted,) = a.ib0.connections("out"), b.ib0.connections("in")
    assert (out["peer"], int(out["qpn"], 0)) == (f"{b.port.gid}", b.ib0.qpn)
    assert (accepted["peer"], int(accepted["qpn"], 0)) == (f"{a.port.gid}", a.ib0.qpn)
    for row in out, accepted:
        assert (row["state"], row["packets"], row["last_error"]) == ("established", "5", "-")
        assert int(row["bytes"]) == 5 * (30000 + 32)
    assert b.ib0.connections("out") == []
    assert [qp.access for node in (a, b) for qp in node.port.connections()] == [0, 0]


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.stock_falls_short("pins its buffers in either mode")
def test_buffers_exist_only_while_there_is_a_connection(a, b):
    connect(a, b)
    a.pin_neighbour(b)
    listener = traffic.Listener(b)
    assert b.hca.srqs() == []

    traffic.send(a, b.ip, listener.port, size=10000)
    listener.expect(1)
    assert b.hca.srqs()

    a.guest.watch(a.port.connections, "a connection that was just used stays", 55)
    a.guest.wait_for(lambda: not a.port.connections(), "the idle connection to be closed", 40)
    a.guest.wait_for(lambda: not b.hca.srqs() and not b.port.connections(), "the buffers to go")


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.stock_falls_short("keeps three packets")
@pytest.mark.parametrize("size", [200, 9000])
@pytest.mark.fault("F9a")
def test_a_burst_to_a_new_peer_arrives_whole_and_in_order(a, b, size):
    connect(a, b)
    a.pin_neighbour(b)

    traffic.deliver(a, b, b.ip, count=200, size=size)


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.ours_only
def test_short_packets_go_by_datagram_until_a_long_one_has_to_wait(a, b):
    connect(a, b)
    a.pin_neighbour(b)
    listener = traffic.Listener(b)

    with b.port.delay_cm(0, Cm.REP):
        traffic.send(a, b.ip, listener.port, count=10)
        listener.expect(10)
        traffic.send(a, b.ip, listener.port, first=10, size=9000)
        traffic.send(a, b.ip, listener.port, first=11, count=10)
        a.guest.watch(lambda: listener.report().received == 10, "none overtakes", 0.5)

    listener.expect(21)
    assert a.route_mtu(b.ip) is None


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.ours_only
def test_a_connection_does_not_overtake_datagrams_that_the_hca_still_has(a, b):
    connect(a, b)
    a.pin_neighbour(b)
    listener = traffic.Listener(b)
    with b.port.delay_cm(0, Cm.REP):
        traffic.send(a, b.ip, listener.port)
        listener.expect(1)
        a.port.stall_sends()
        traffic.send(a, b.ip, listener.port, first=1, count=10)
    a.guest.wait_for(lambda: a.ib0.counters()["conn_established"], "the connection")

    traffic.send(a, b.ip, listener.port, first=11, count=10)

    assert [qp.sq_used for qp in a.port.connections()] == [0]
    a.port.stall_sends(False)
    listener.expect(21)
    a.ib0.wait_for_connection()


@pytest.mark.light
@pytest.mark.ours_only
def test_crossed_requests_both_succeed(subnet, a, b):
    connect(a, b)
    a.pin_neighbour(b)
    b.pin_neighbour(a)
    listeners = {node: traffic.Listener(node) for node in (a, b)}

    with subnet.fabric.reorder_cm(Cm.REQ, count=1):
        traffic.send(a, b.ip, listeners[b].port, size=3000)
        traffic.send(b, a.ip, listeners[a].port, size=3000)
        for node in a, b:
            node.guest.wait_for(lambda: len(node.port.connections()) == 2, "two connections")

    a.ping(b.ip, LONGEST_PING)


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.ours_only
def test_a_peer_is_reached_at_the_service_id_of_the_rfc(a, b):
    connect(a, b)
    a.pin_neighbour(b)
    # The first request asks for something that nobody listens on.
    a.port.patch_cm(Cm.REQ, REQ_SERVICE_ID, b"\x11", count=1)
    rfc_requests = a.port.mad_rule("delay", mgmt_class=CLASS_CM, attribute=Cm.REQ, delay_ms=1,
                                   match=[Bytes(REQ_SERVICE_ID, b"\x01")])

    traffic.deliver(a, b, b.ip, size=9000)

    assert rfc_requests.hits == 1


@pytest.mark.light(but=["10"])
@pytest.mark.parametrize("changes", [10, pytest.param(100, marks=pytest.mark.exhaustive)])
@pytest.mark.fault("F5")
def test_tcp_stays_intact_while_the_mode_changes(subnet, changes):
    subnet.driver.load(recv_queue_size=64)
    a, b = subnet.add_nodes("a", "b")
    connect(b)
    transfer = traffic.Transfer(a, b, b.ip)

    for change in range(changes):
        a.ib0.set_mode("datagram" if change % 2 else "connected")
        if change % 10 == 4:
            a.run("ip link set ib0 mtu 9000")
        transfer.wait_for_more(1)

    transfer.finish()


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.stock_falls_short("waits five seconds, and leaks")
def test_unloading_under_connected_traffic_waits_for_nothing(subnet, a, b, c):
    connect(a, b, c)
    for sender, receiver in (a, b), (b, a), (a, c):
        traffic.Stream(sender, receiver, receiver.ip, size=9000)
    c.port.silence()

    started = a.guest.now()
    subnet.driver.unload()

    assert a.guest.now() - started < 1
    assert subnet.fabric.objects() == {}


@pytest.mark.stock_falls_short("waits five seconds, and leaks")
def test_unloading_under_connected_tcp_leaks_nothing(subnet, a, b):
    connect(a, b)
    a.ping(b.ip, "-s 9000")
    for transfer in traffic.Transfer(a, b, b.ip), traffic.Transfer(b, a, a.ip6):
        transfer.wait_for_more()

    subnet.driver.unload()

    assert subnet.fabric.objects() == {}


@pytest.mark.fault("F9b")
@pytest.mark.light
@pytest.mark.icount
def test_no_packet_is_stranded_whenever_it_meets_its_connections_completion(subnet):
    subnet.driver.load(recv_queue_size=16)
    a, b = subnet.add_nodes("a", "b")
    a.pin_neighbour(b)

    for interval_us in range(250, 3250, 250):
        connect(a)
        with b.port.delay_cm(2, Cm.REP):
            traffic.deliver(a, b, b.ip, count=3, size=9000, interval_us=interval_us)
        a.ib0.set_mode("datagram")
        a.guest.wait_for(lambda: not a.port.connections(), "the connection to go")


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.stock_falls_short("sends it by connection")
def test_unicast_neighbour_discovery_goes_by_datagram(a, b):
    connect(a, b)
    a.ping(b.ip6, "-s 9000")
    for node in a, b:
        node.run(f"ip neigh change {(b if node is a else a).ip6} dev ib0 nud reachable")
    before = [node.port.counters()["rc_sends"] for node in (a, b)]

    a.run(f"ip neigh change {b.ip6} dev ib0 nud probe")

    a.guest.wait_for(lambda: "REACHABLE" in a.run(f"ip neigh show {b.ip6}").out, "an answer")
    assert [node.port.counters()["rc_sends"] for node in (a, b)] == before
