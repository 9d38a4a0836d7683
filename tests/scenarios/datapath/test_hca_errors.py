# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""An error in the HCA costs a few packets, and nobody has to intervene."""

import pytest

from lab.load import traffic
from lab.net.fabric import Event

GROUP = "239.1.2.3"


def fail_send(node):
    node.port.fail_send()


def fail_receive(node):
    node.port.fail_receive()


def fail_qp(node):
    node.hca.raise_qp_event(node.ib0.qpn, Event.QP_FATAL)


def cut_a_post_short(node):
    node.port.refuse_post_send(position=3)


def refuse_a_post(node):
    node.port.refuse_post_send(position=0)


VERBS = pytest.mark.plain_verbs
DEAD = pytest.mark.stock_falls_short("is dead until down and up")


@pytest.mark.light(but=["cut_a_post_short"])
@pytest.mark.parametrize("fault, counter", [
    pytest.param(fail_send, "tx_errors",
                 marks=[pytest.mark.stock_falls_short("counts it as sent"), VERBS]),
    (refuse_a_post, "tx_errors"),
    pytest.param(cut_a_post_short, "tx_errors", marks=pytest.mark.ours_only),
    pytest.param(fail_receive, "rx_errors", marks=[DEAD, VERBS]),
    pytest.param(fail_qp, None, marks=[DEAD, VERBS]),
], ids=["fail_send", "refuse_a_post", "cut_a_post_short", "fail_receive", "fail_qp"])
@pytest.mark.fault("F1c")
def test_traffic_goes_on_after_faults(a, b, fault, counter):
    address = a.ib0.address
    a.pin_neighbour(b)
    streams = [traffic.Stream(a, b, b.ip, gso=8, interval_us=50000),
               traffic.Stream(b, a, GROUP, join=True)]

    fault(a)

    if counter:
        a.guest.wait_for(lambda: a.ib0.statistic(counter), f"{counter} to count it")
    for stream in streams:
        stream.wait_for_more(20)
        stream.stop()
    assert a.ib0.qp.state == "RTS"
    assert a.ib0.address == address


@pytest.mark.light
def test_tcp_stays_intact_through_repeated_send_failures(a, b):
    transfer = traffic.Transfer(a, b, b.ip)

    for _ in range(3):
        errors = a.port.counters()["send_errors"]
        fail_send(a)
        a.guest.wait_for(lambda: a.port.counters()["send_errors"] > errors, "the send to fail")
        transfer.wait_for_more()

    transfer.finish()


@pytest.mark.light(but=["failed_receives"])
@pytest.mark.stock_falls_short("loses a buffer for good each time")
@pytest.mark.parametrize("fault", [
    lambda port: port.fail_receive(count=40, fatal=False),
    lambda port: port.refuse_post_recv(count=3),
], ids=["failed_receives", "refused_posts"])
@pytest.mark.fault("F6e")
@pytest.mark.plain_verbs
def test_the_receive_ring_does_not_shrink_after(subnet, fault):
    subnet.driver.load(recv_queue_size=32)
    a, b = subnet.add_nodes("a", "b")
    b.pin_neighbour(a)
    stream = traffic.Stream(b, a, a.ip, interval_us=5000)

    fault(a.port)

    stream.wait_for_more(100)
    stream.stop()
    a.guest.wait_for(lambda: a.ib0.verbs_qp.rq_ready > 16, "the ring to be refilled")
