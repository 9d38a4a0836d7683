# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A connection's trouble stays with that connection, and passes unaided."""

import errno

import pytest

from lab.load import traffic
from lab.net.fabric import (ATTR_PATH_RECORD, FOREVER, PATH_LIFETIME, REP_PRIVATE_DATA,
                            REQ_PRIVATE_DATA, Bytes, Cm, Event, Status)
from lab.net.subnet import connect

pytestmark = [pytest.mark.icount, pytest.mark.ours_only]

LONG = 9000  # too long for a datagram
LONG_PING = f"-M do -s {LONG}"


@pytest.fixture
def nodes(request, subnet):
    """As usual, but connected, and with rings that are quick to fill."""
    subnet.driver.load(recv_queue_size=16)
    names = [name for name in "abc" if name in request.fixturenames]
    nodes = subnet.add_nodes(*names)
    connect(*nodes)
    return dict(zip(names, nodes))


def long_stream(sender, receiver, interval_us=50000):
    return traffic.Stream(sender, receiver, receiver.ip, size=LONG, interval_us=interval_us)


def states(node, direction):
    return [row["state"] for row in node.ib0.connections(direction)]


def wait_for_full_srq(node):
    """It is refilled two slots at a time."""
    node.guest.wait_for(lambda: [srq.ready >= 15 for srq in node.hca.srqs()] == [True],
                        "every slot to be back in the SRQ")


@pytest.mark.light
def test_a_silent_peer_costs_a_healthy_one_nothing_on_the_same_socket(a, b, c):
    for peer in b, c:
        a.pin_neighbour(peer)
        a.ping(peer.ip, LONG_PING)
    healthy = traffic.Listener(b)
    traffic.Listener(c, port=healthy.port)
    c.port.silence()

    # For longer than the connection takes to fail, and far more than the socket's buffer
    traffic.send(a, f"{b.ip},{c.ip}", healthy.port, count=1000, size=LONG, interval_us=10000)

    healthy.expect(1000)
    assert healthy.report().max_gap_ms < 100
    assert a.ib0.counters()["conn_failures"]
    c.port.silence(False)
    a.ping(c.ip)
    traffic.Stream(a, c, c.ip)
    a.guest.wait_for_value(lambda: states(a, "out"), ["established"] * 2, 60)


@pytest.mark.light
def test_a_slow_connection_holds_its_sender_back_and_drops_nothing(a, b):
    a.ping(b.ip, LONG_PING)

    traffic.deliver(a, b, b.ip, count=600, size=LONG)


@pytest.mark.light
def test_datagrams_carry_the_traffic_while_every_connection_breaks(a, b):
    a.port.fail_rc_send(FOREVER, Status.REM_ACCESS_ERR)
    stream = traffic.Stream(a, b, b.ip, interval_us=200000)

    stream.wait_for_more(100, timeout=60)
    attempts = a.ib0.counters()["conn_attempts"]
    traffic.transfer(a, b, b.ip, traffic.MIB // 4)
    a.ping(b.ip, f"-s {LONG}")

    assert 5 <= attempts <= 12
    assert a.route_mtu(b.ip) == 2044
    assert "remote access error" in a.ib0.connections("out")[0]["last_error"]
    assert a.guest.kernel_log().count(f"connection to {b.port.gid}") == 1

    a.port.fail_rc_send(0)
    a.ib0.wait_for_connection()
    a.guest.wait_for_log("carries data again")


@pytest.mark.light
def test_datagrams_carry_the_traffic_while_connections_are_made_but_lose_everything(a, b):
    a.pin_neighbour(b)
    a.port.lose_rc_packets(FOREVER)
    stream = traffic.Stream(a, b, b.ip, interval_us=100000)

    stream.wait_for_more(200, timeout=30)

    assert stream.stop() <= a.ib0.counters()["conn_attempts"] <= 5


@pytest.mark.light
def test_short_packets_do_not_vouch_for_a_connection_that_long_ones_break(a, b):
    a.pin_neighbour(b)
    listener = traffic.Listener(b)

    for attempt in range(6):
        a.guest.wait_for(lambda: traffic.send(a, b.ip) or any(
            int(row["packets"]) > 1 for row in a.ib0.connections("out")), "a working connection")
        a.port.fail_rc_send(status=Status.REM_OP_ERR)
        traffic.send(a, b.ip, listener.port, size=LONG)
        a.guest.wait_for(lambda: a.ib0.counters()["conn_failures"] > attempt, "it to break")

    a.guest.wait_for_value(lambda: states(a, "out"), ["datagram"], 1)


@pytest.mark.light
def test_a_peer_that_is_never_ready_is_given_up(a, b):
    a.pin_neighbour(b)
    traffic.deliver(a, b, b.ip, size=LONG)
    b.port.starve_rc()

    traffic.send(a, b.ip, size=LONG)

    a.guest.wait_for(lambda: a.ib0.counters()["conn_failures"], "the connection to be ended", 15)
    a.guest.wait_for(lambda: "taken nothing" in a.ib0.connections("out")[0]["last_error"],
                     "the reason", 1)


@pytest.mark.light
def test_a_lost_request_costs_neither_a_long_packet_nor_the_path_mtu(a, b):
    a.pin_neighbour(b)
    a.port.drop_cm(Cm.REQ, count=1)

    traffic.deliver(a, b, b.ip, size=LONG)

    assert a.route_mtu(b.ip) is None


@pytest.mark.light
def test_arp_does_not_wait_behind_a_packet_that_needs_a_connection(subnet, a, b):
    subnet.sm.sweep()  # so that the switch routes the one broadcast
    a.pin_neighbour(b)
    a.port.drop_cm()

    with a.port.delay_sa(500, attribute=ATTR_PATH_RECORD):
        traffic.send(a, b.ip, size=LONG)
        b.run(f"arping -c 1 -w 2 -I ib0 {a.ip}")


def qp_event(end, event):
    def fault(a, b):
        node = a if end == "sender" else b
        qp, = (qp for qp in node.port.connections() if qp.dlid == (b if node is a else a).port.lid)
        node.hca.raise_qp_event(qp.qpn, event)
    return pytest.param(fault, id=f"{event.name}_at_the_{end}")


@pytest.mark.light(but=["QP_ACCESS_ERR_at_the_receiver"])
@pytest.mark.parametrize("fault", [
    qp_event("sender", Event.QP_FATAL),
    qp_event("receiver", Event.QP_ACCESS_ERR),
    pytest.param(lambda a, b: a.port.fail_rc_send(dlid=b.port.lid), id="a_failed_send"),
])
def test_only_that_connection_is_replaced_after(a, b, c, fault):
    broken, bystanders = long_stream(a, b), [long_stream(a, c), long_stream(c, b)]

    fault(a, b)

    a.guest.wait_for(lambda: b.ib0.counters()["conn_accepted"] == 3, "a new connection")
    broken.wait_for_more()
    assert [stream.stop() for stream in bystanders] == [0, 0]
    assert broken.stop() <= 2
    assert a.route_mtu(b.ip) is None
    wait_for_full_srq(b)


@pytest.mark.light
@pytest.mark.parametrize("status, timeouts", [(Status.RETRY_EXC_ERR, 1), (Status.LOC_PROT_ERR, 0)])
def test_only_a_silent_peer_has_its_path_asked_for_again(a, b, status, timeouts):
    a.pin_neighbour(b)
    stream = long_stream(a, b)
    stream.wait_for_more(30)  # since a path is asked for at most once a second
    queries = a.port.counters()["sa_path_queries"]

    a.port.fail_rc_send(status=status)

    stream.wait_for_more(30)
    assert a.ib0.counters()["conn_timeouts"] == timeouts
    assert a.port.counters()["sa_path_queries"] == queries + timeouts


def lose_the_last_wqe_event(node):
    node.hca.lose_last_wqe()
    node.port.fail_rc_receive()


def delay_the_last_wqe_event(node):
    node.hca.delay_last_wqe(500)
    node.port.fail_rc_receive()


def fail_the_srq(node):
    node.hca.raise_srq_event(node.hca.srqs()[0].srqn)


def refuse_posts(node):
    node.hca.refuse_post_srq(position=1, count=3)


@pytest.mark.light(but=["lose_the_last_wqe_event-"])
@pytest.mark.parametrize("fault, rebuilds", [
    (lose_the_last_wqe_event, 1), (delay_the_last_wqe_event, 0), (fail_the_srq, 1),
    (refuse_posts, 0),
], ids=lambda value: getattr(value, "__name__", ""))
def test_the_srq_loses_no_slot_when_we(a, b, fault, rebuilds):
    stream = long_stream(a, b)

    fault(b)

    stream.wait_for_more(80)
    stream.stop()
    assert b.ib0.counters()["srq_rebuilds"] == rebuilds
    assert len(b.port.connections()) == 1
    wait_for_full_srq(b)


@pytest.mark.light
@pytest.mark.parametrize("fault", [
    lambda a, b: a.port.lose_rc_packets(1),
    lambda a, b: b.port.starve_rc(20),
], ids=["a_lost_packet", "an_empty_receive_queue"])
def test_a_connection_rides_out(a, b, fault):
    stream = long_stream(a, b, interval_us=100000)

    fault(a, b)

    stream.wait_for_more()
    assert stream.stop() == 0
    assert a.ib0.counters()["conn_attempts"] == 1


@pytest.mark.light
@pytest.mark.parametrize("message", [Cm.REQ, Cm.REP, Cm.RTU], ids=lambda message: message.name)
def test_a_connection_is_made_in_spite_of_a_lost(subnet, a, b, message):
    a.pin_neighbour(b)
    loss = subnet.fabric.drop_cm(message, count=1)
    stream = traffic.Stream(a, b, b.ip, interval_us=200000)

    a.ib0.wait_for_connection()

    assert loss.hits == 1 and stream.stop() == 0
    a.guest.wait_for_value(lambda: states(b, "in"), ["established"], 1)


@pytest.mark.light
def test_a_connection_that_is_outdated_before_its_rtu_leaves_no_reply_to_wait_for(subnet, a, b):
    a.pin_neighbour(b)
    loss = subnet.fabric.drop_cm(Cm.RTU, count=1)
    traffic.deliver(a, b, b.ip)
    a.guest.wait_for(lambda: loss.hits, "the RTU to be lost")
    b.ib0.trust_icrc()

    stream = long_stream(a, b, interval_us=200000)

    b.guest.wait_for_value(lambda: b.ib0.counters()["conn_accepted"], 2, 8)
    assert stream.stop() == 0
    assert a.ib0.counters()["conn_failures"] == 0
    subnet.driver.unload(timeout=5)


@pytest.mark.light
def test_a_peer_that_closes_a_connection_before_its_rtu_has_not_rejected_it(subnet, a, b):
    a.pin_neighbour(b)
    subnet.fabric.drop_cm(Cm.RTU)
    traffic.deliver(a, b, b.ip, size=LONG)

    b.ib0.down()

    a.guest.wait_for(lambda: not a.port.connections(), "the connection to end", 2)
    counters = a.ib0.counters()
    assert counters["conn_rejected"] == counters["conn_failures"] == 0


@pytest.mark.light
def test_a_connection_that_carries_data_outlives_the_wait_for_its_rtu(subnet, a, b):
    a.pin_neighbour(b)
    subnet.fabric.drop_cm(Cm.RTU)
    stream = long_stream(a, b, interval_us=500000)

    # ib_cm gives up after 16 replies, 4.3 s apart.
    b.guest.watch(lambda: states(b, "in") == ["established"], "the connection stays", 80)

    assert stream.stop() == 0
    assert b.ib0.counters()["conn_accepted"] == 1


@pytest.mark.light
@pytest.mark.parametrize("message, offset, value", [
    (Cm.REQ, REQ_PRIVATE_DATA, 0),
    (Cm.REQ, REQ_PRIVATE_DATA + 4, 4),
    (Cm.REP, REP_PRIVATE_DATA + 4, 4),
], ids=["qpn_of_request", "size_of_request", "size_of_reply"])
def test_malformed_private_data_is_rejected_and_counted(subnet, a, b, message, offset, value):
    a.pin_neighbour(b)
    subnet.fabric.patch_cm(message, offset, value.to_bytes(4, "big"), count=1)

    traffic.deliver(a, b, b.ip, size=LONG)

    assert (b if message == Cm.REQ else a).ib0.counters()["conn_malformed"] == 1
    assert a.ib0.counters()["conn_attempts"] == 2


@pytest.mark.light
@pytest.mark.parametrize("end, verb", [
    ("a", "create_qp"), ("a", "modify_qp"), ("b", "create_srq"), ("b", "create_qp"),
    ("b", "modify_qp"),
])
def test_set_up_unwinds_and_is_tried_again_when_a_verb_fails(nodes, a, b, end, verb):
    a.pin_neighbour(b)
    nodes[end].hca.fail_verb(verb, error=errno.EIO)  # for lack of memory it would ask for less

    traffic.deliver(a, b, b.ip, size=LONG)

    assert a.ib0.counters()["conn_attempts"] == 2


@pytest.mark.light
def test_connections_beyond_the_limit_are_rejected_and_datagrams_serve(subnet):
    subnet.driver.load(max_nonsrq_conn_qp=1)
    a, b, c = subnet.add_nodes("a", "b", "c", max_srq_sge=0)
    connect(b, c)
    traffic.deliver(b, a, a.ip, size=LONG)

    c.ping(a.ip, f"-s {LONG}")

    assert "(reason 1)" in c.ib0.connections("out")[0]["last_error"]
    assert a.ib0.counters()["conn_refused"] and len(a.port.connections()) == 1
    b.ib0.set_mode("datagram")
    traffic.Stream(c, a, a.ip, interval_us=200000)
    c.ib0.wait_for_connection()


@pytest.mark.light
def test_one_port_cannot_take_every_connection(subnet):
    subnet.driver.load(recv_queue_size=2, max_peers=80)
    a, b, c = subnet.add_nodes("a", "b", "c")
    connect(b, c)
    b.pin_neighbour(a)
    b.port.drop_cm(Cm.DREQ)

    for qpn in range(0x1000, 0x1000 + 65):
        answered = b.port.counters()["cm_rtu"] + a.port.counters()["cm_rej"]
        with b.port.patch_cm(Cm.REQ, REQ_PRIVATE_DATA, qpn.to_bytes(4, "big")):
            traffic.send(b, a.ip)
            a.guest.wait_for(
                lambda: b.port.counters()["cm_rtu"] + a.port.counters()["cm_rej"] > answered,
                "an answer")
        b.ib0.set_mode("datagram")
        a.guest.wait_for(lambda: not b.port.connections(), "b to forget the connection")
        connect(b)

    a.guest.wait_for_value(lambda: len(a.ib0.connections("in")), 64, 1)
    traffic.deliver(c, a, a.ip, size=LONG)


@pytest.mark.light
def test_a_new_request_replaces_a_connection_whose_end_was_never_told(a, b):
    traffic.deliver(a, b, b.ip, size=LONG)
    a.port.drop_cm(Cm.DREQ)
    a.ib0.down()
    a.ib0.up()
    a.ib0.wait_until_ready()

    traffic.deliver(a, b, b.ip, size=LONG)

    a.guest.wait_for(lambda: len(b.port.connections()) == 1, "the stale connection to go")
    assert b.ib0.counters()["conn_accepted"] == 2


@pytest.mark.light
def test_the_connection_of_a_peer_that_has_died_is_reaped(a, b):
    traffic.deliver(a, b, b.ip, size=LONG)

    a.port.cable_out()

    b.guest.watch(b.port.connections, "a quiet connection stays", 170)
    b.guest.wait_for(lambda: not b.port.connections() and not b.hca.srqs(), "it to be reaped")


@pytest.mark.light
@pytest.mark.parametrize("event", [
    lambda subnet, node: subnet.fabric.reboot_switch(),
    lambda subnet, node: subnet.sm.move(node.port),
    lambda subnet, node: node.hca.fail_cq(node.ib0.verbs_qp.recv_cq),
], ids=["a_switch_reboot", "a_new_lid", "a_cq_error"])
def test_connected_traffic_returns_both_ways_after(subnet, a, b, event):
    streams = [long_stream(a, b, 100000), long_stream(b, a, 100000)]

    event(subnet, b)

    for stream in streams:
        stream.wait_for_more(20)
    a.ping(b.ip, LONG_PING)


@pytest.mark.light
def test_a_peer_reconnects_as_soon_as_our_cable_is_back(a, b):
    stream = long_stream(a, b)

    b.port.cable_out()
    b.ib0.wait_for_carrier(False)
    b.port.cable_in()
    b.ib0.wait_for_carrier()

    stream.wait_for_more(5, timeout=2)
    assert a.ib0.counters()["conn_timeouts"] == 0


@pytest.mark.light
@pytest.mark.parametrize("flags, fate", [(0x80, "unresolved"), (0x00, "too_long")],
                         ids=["connected", "datagram_only"])
def test_a_packet_for_a_peers_old_address_does_not_lower_the_path_mtu(a, b, flags, fate):
    old = bytes([flags]) + (b.ib0.qpn + 100).to_bytes(3, "big") + b.ib0.address[4:]
    a.run(f"ip neigh replace {b.ip} lladdr {old.hex(':')} dev ib0")

    with a.port.delay_sa(0, attribute=ATTR_PATH_RECORD):
        traffic.send(a, b.ip, size=LONG)
        a.pin_neighbour(b)

    a.guest.wait_for(lambda: a.ib0.counters()[f"tx_drop_{fate}"], "the packet to be given up")
    a.ping(b.ip, LONG_PING, timeout=5)
    assert a.route_mtu(b.ip) is None


@pytest.mark.kernel("debug")  # UBSAN is the judge.
def test_an_absurd_packet_lifetime_does_not_reach_ib_cm(a, b):
    with a.port.patch_sa(ATTR_PATH_RECORD, Bytes(PATH_LIFETIME, b"\x3f", b"\x3f")) as patch:
        a.ping(b.ip, LONG_PING)
        assert patch.hits
