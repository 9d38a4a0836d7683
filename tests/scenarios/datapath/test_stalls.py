# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Whatever the HCA does to its queues, sending goes on, by the smallest repair that works."""

import pytest

from lab.load import traffic
from lab.net.fabric import Event
from lab.net.interface import Interface
from lab.net.subnet import connect, ip

GROUP = "239.1.2.3"
LONG = 9000
DATAGRAM_ONLY = 0x00


def repairs(node):
    counters = node.ib0.counters()
    return {name: counters[name] for name in ("qp_resumes", "qp_resets", "qp_rebuilds")
            if counters[name]}


@pytest.mark.fault("F1a")
@pytest.mark.light
@pytest.mark.parametrize("profile", ["mlx4", "generic"])
def test_a_flood_of_both_kinds_through_a_small_ring_never_stops_the_queue(subnet):
    """The two profiles differ in what happens to a completion that lands just before arming."""
    subnet.driver.load(send_queue_size=1, recv_queue_size=64)
    a, b, c = subnet.add_nodes("a", "b", "c")
    connect(a, b)
    a.pin_neighbour(c, flags=DATAGRAM_ONLY)
    a.ping(b.ip, f"-s {LONG}")
    # Linux 6.1 refuses UDP bursts on an interface without checksum offload.
    burst = 1 if a.guest.image.kernel.name == "6.1" else 32

    for _ in range(10):
        traffic.send(a, f"{b.ip},{c.ip}", count=320, gso=burst)
        a.guest.wait_for(lambda: not any(qp.sq_used for qp in a.port.qps()), "the rings to drain")

    traffic.deliver(a, c, c.ip)
    assert a.port.counters()["ud_sends"] > 320 and a.port.counters()["rc_sends"] > 320
    assert a.ib0.statistic("tx_errors") == 0


@pytest.mark.fault("F1b")
@pytest.mark.light
@pytest.mark.icount
def test_a_frozen_peer_goes_unnoticed_by_the_others(a, b, c):
    connect(a, b, c)
    healthy = traffic.Stream(a, b, b.ip, size=LONG, interval_us=20000)
    traffic.Stream(a, c, c.ip, size=LONG, interval_us=5000)

    c.port.silence()

    healthy.wait_for_more(250)
    assert healthy.listener.report().max_gap_ms < 500
    assert healthy.stop() == 0


@pytest.mark.fault("F1b")
@pytest.mark.light
@pytest.mark.icount
@pytest.mark.stock_falls_short("stalls every peer")
@pytest.mark.parametrize("rate, size", [
    (2000, 64), *(pytest.param(*case, marks=pytest.mark.exhaustive)
                  for case in [(200, 64), (2000, 1400), (2000, LONG), (10000, 64), (10000, LONG)])])
def test_the_backlog_of_a_frozen_peer_does_not_hold_the_others_up(rig, a, b, c, rate, size):
    """When its connection is given up, all that has waited for it goes by datagram."""
    connect(a)
    a.pin_neighbour(b, flags=DATAGRAM_ONLY)
    a.pin_neighbour(c)
    traffic.Stream(a, c, c.ip, size=size, interval_us=1000000 // rate)
    a.guest.wait_for(lambda: a.port.counters()["rc_sends"] > 10, "a connection")
    healthy = traffic.Stream(a, b, b.ip, interval_us=2000)
    requests = a.port.counters()["cm_req"]

    c.port.silence()

    a.guest.wait_for(lambda: a.port.counters()["cm_req"] > requests, "the connection to fail")
    healthy.wait_for_more(250)
    assert healthy.listener.report().max_gap_ms <= 2 + 10 * rig.boot.slowdown
    assert healthy.stop() == 0


@pytest.mark.fault("F1d")
@pytest.mark.light
@pytest.mark.icount
@pytest.mark.parametrize("cq", ["send_cq", "recv_cq"])
def test_a_lost_interrupt_is_made_up_for_without_a_repair_on_the(subnet, a, b, cq):
    streams = [traffic.Stream(a, b, b.ip), traffic.Stream(b, a, a.ip)]

    a.hca.lose_interrupt(cqn=getattr(a.ib0.qp, cq))

    for stream in streams:
        stream.wait_for_more(150, timeout=20)
    assert [stream.stop() for stream in streams] == [0, 0]
    assert subnet.driver.name == "stock" or not repairs(a)


@pytest.mark.fault("F1d")
@pytest.mark.light
@pytest.mark.icount
@pytest.mark.ours_only
@pytest.mark.parametrize("end", ["a", "b"], ids=["sender", "receiver"])
def test_a_lost_interrupt_of_the_connections_cq_is_made_up_for(nodes, a, b, end):
    connect(a)
    stream = traffic.Stream(a, b, b.ip, size=LONG)

    nodes[end].hca.lose_interrupt(cqn=nodes[end].port.connections()[0].recv_cq)

    stream.wait_for_more(150, timeout=20)
    assert stream.stop() == 0 and nodes[end].hca.counters()["lost_interrupts"] == 1
    assert a.ib0.counters()["conn_attempts"] == 1


@pytest.mark.fault("F1")
@pytest.mark.light
@pytest.mark.icount
@pytest.mark.plain_verbs
def test_a_stalled_ring_is_reset_keeping_the_address_and_the_childrens_states(subnet, a, b):
    ip(a, "link add link ib0 name up0 type ipoib", "link add link ib0 name down0 type ipoib",
       "link set up0 up")
    address = a.ib0.address
    stream = traffic.Stream(a, b, b.ip, interval_us=100000)

    a.port.stall_sends()
    a.guest.wait_for(lambda: a.ib0.statistic("tx_errors"), "the stuck sends to be given up", 20)
    a.guest.sleep(10)  # long enough to stall again
    a.port.stall_sends(False)

    stream.wait_for_more(30)
    assert a.ib0.address == address
    assert [Interface(a, name, a.port).sysfs("operstate") for name in ("up0", "down0")] == [
        "up", "down"]
    assert repairs(a).keys() == {"qp_resets"} and a.ib0.counters()["tx_stalls"] > 1
    a.guest.wait_for(lambda: "ib0: datagram sends work again" in a.guest.kernel_log(), "the news")
    assert a.guest.kernel_log().count("ib0: the HCA has stopped completing") == 1


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.ours_only
def test_short_stalls_do_not_add_up_to_a_reset(a, b):
    stream = traffic.Stream(a, b, b.ip, interval_us=100000)

    for _ in range(3):
        a.port.stall_sends()
        a.guest.sleep(3)
        a.port.stall_sends(False)
        stream.wait_for_more(40)

    assert repairs(a) == {} and stream.stop() == 0


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.parametrize("profile", ["tavor"])  # which reads a handle long after the post
def test_an_address_handle_outlives_its_group_until_the_send_has_completed(subnet, a):
    listener = traffic.Listener(a, GROUP)
    a.ib0.wait_until_ready()

    a.port.stall_sends()
    traffic.send(a, GROUP)
    listener.close()
    a.guest.watch(lambda: not subnet.fabric.violations(), "the handle is kept", 1)
    a.port.stall_sends(False)

    a.guest.wait_for(lambda: not a.ib0.verbs_qp.sq_used, "the send to complete")
    assert a.ib0.statistic("tx_errors") == 0


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.ours_only
@pytest.mark.plain_verbs
def test_each_fault_of_the_datagram_qp_gets_the_smallest_repair(a, b):
    streams = [traffic.Stream(a, b, b.ip), traffic.Stream(b, a, a.ip)]
    address = a.ib0.address

    def after(fault, *arguments):
        fault(*arguments)
        for stream in streams:
            stream.wait_for_more()
        return repairs(a)

    for event in Event.COMM_EST, Event.SQ_DRAINED, Event.PATH_MIG, Event.PATH_MIG_ERR:
        assert after(a.hca.raise_qp_event, a.ib0.qpn, event) == {}
    assert after(lambda: a.port.fail_receive(fatal=False)) == {}
    assert after(a.port.fail_send) == {"qp_resumes": 1}
    for count, event in enumerate((Event.QP_FATAL, Event.QP_REQ_ERR, Event.QP_ACCESS_ERR), 1):
        assert after(a.hca.raise_qp_event, a.ib0.qpn, event) == {"qp_resumes": 1,
                                                                 "qp_resets": count}
    assert a.ib0.address == address and a.ib0.counters()["qp_errors"] == 3


@pytest.mark.light
@pytest.mark.icount
def test_an_srq_limit_event_disturbs_nothing(a, b):
    connect(a)
    stream = traffic.Stream(a, b, b.ip, size=LONG)

    b.hca.raise_srq_event(b.hca.srqs()[0].srqn, Event.SRQ_LIMIT_REACHED)

    stream.wait_for_more()
    assert stream.stop() == 0


@pytest.mark.not_on_card("the provider resets a card that has died; test_card_faults.py has that")
@pytest.mark.light(but=["loudly"])
@pytest.mark.icount
@pytest.mark.parametrize("loudly", [True, False], ids=["loudly", "silently"])
def test_an_hca_is_let_go_and_taken_back_after_it_dies(subnet, a, b, loudly):
    connect(a, b)
    traffic.Stream(a, b, b.ip, size=LONG, interval_us=200000)
    traffic.Stream(b, a, a.ip, size=LONG, interval_us=200000)

    a.hca.die(loudly)
    if loudly:
        a.ib0.wait_for_carrier(False, timeout=1)
    a.ib0.down(timeout=2)
    a.hca.remove()

    assert a.listdir("/sys/class/net") == ["lo"]
    subnet.add_named_hca(a.hca.name)
    subnet.configure(a)
    a.ping(b.ip)
