# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The status file, ethtool's link state, the counters of outcomes, and tracepoints."""

import re

import pytest

from lab.load import traffic
from lab.net import wire
from lab.net.fabric import FOREVER
from lab.net.subnet import connect

pytestmark = [pytest.mark.icount, pytest.mark.ours_only, pytest.mark.light]

GROUP = "239.1.2.3"
TRACING = "/sys/kernel/debug/tracing"


def wait_for_retry(node, what):
    __tracebackhide__ = True
    node.guest.wait_for(
        lambda: re.fullmatch(rf"in \d+ ms, to {what}", node.ib0.status()["next_retry"]), what)


def wait_for_reason(node, text):
    __tracebackhide__ = True
    node.guest.wait_for(lambda: text in node.ib0.status()["carrier"], f"the status to say {text}")


def entries(node, cqn):
    """mlx5_ib offers one entry less than the card has."""
    return node.hca.cq(cqn).size - node.hca.device.startswith("mlx5_")


def status_and_qp(interface):
    """Both, or None if a packet, such as one of the stack's own reports, came in between."""
    before, status, after = interface.qp, interface.status(), interface.qp
    return (status, after) if before == after else None


@pytest.mark.plain_verbs
def test_the_status_agrees_with_the_hca(a, b):
    a.ping(b.ip)
    a.port.stall_sends()
    traffic.send(a, b.ip, count=5)

    status, qp = a.guest.wait_for(lambda: status_and_qp(a.ib0), "a quiet moment")

    assert status["carrier"] == "yes" and status["next_retry"] == "none"
    assert status["port"] == f"{a.hca.device}/1, active" and int(status["lid"], 0) == a.port.lid
    assert status["pkey"] == "0xffff, at index 0" and status["mtu"].startswith("2044,")
    assert status["qp"] == f"{qp.qpn:#x}, ready to send"
    assert status["send_ring"].startswith(f"{qp.sq_used} of 128 in use")
    assert status["recv_ring"] == f"{qp.rq_ready} of 256 posted"
    assert status["send_cq"] == f"{qp.sq_used} of {entries(a, qp.send_cq)} reserved"


def test_connections_have_a_cq_only_while_they_need_one(a, b):
    assert a.ib0.status()["conn_cq"] == "0 of 0 reserved"
    cqs = len(a.hca.records("cqs"))
    connect(a)
    a.ping(b.ip, "-s 3000")
    a.port.stall_sends()
    traffic.send(a, b.ip, count=5)

    qp, = a.port.connections()
    assert a.ib0.status()["conn_cq"] == f"{qp.sq_used} of {entries(a, qp.send_cq)} reserved"

    a.ib0.set_mode("datagram")
    a.guest.wait_for(lambda: len(a.hca.records("cqs")) == cqs, "that CQ to go")


@pytest.mark.plain_verbs
def test_the_status_says_why_there_is_no_carrier(subnet, a):
    a.port.cable_out()
    wait_for_reason(a, "the port is down; check the cable")
    assert "No partner detected" in a.run("ethtool ib0").out

    subnet.sm.stop()
    a.port.cable_in()
    wait_for_reason(a, "check that an SM is running")
    assert "Link detected: no\n" in a.run("ethtool ib0").out

    with a.port.silence_sa():
        subnet.sm.start()
        wait_for_reason(a, "the broadcast group is not joined: the SA does not answer")
        wait_for_retry(a, "probe the SA")
        refusal = a.port.refuse_joins()
    wait_for_retry(a, f"join {a.ib0.broadcast_mgid}")
    refusal.remove()
    a.ib0.wait_until_ready()

    a.hca.fail_verb("modify_qp", FOREVER)
    a.hca.raise_qp_event(a.ib0.qpn)
    wait_for_reason(a, "the datagram QP is not running; cannot start the datagram QP (-")
    subnet.fabric.clear_faults()
    a.ib0.wait_until_ready()


@pytest.mark.not_on_card("the provider resets a card that has died, and the interface goes")
def test_the_status_says_that_the_hca_has_died(a):
    a.hca.die()
    wait_for_reason(a, "the HCA has reported a fatal error")
    a.ib0.down()
    wait_for_reason(a, "the interface is down")


def test_outcomes_are_counted(subnet, a, b, c):
    def rises(*names):
        a.guest.wait_for(lambda: all(a.ib0.counters()[name] > before[name] for name in names),
                         " and ".join(names))

    before = a.ib0.counters()
    with a.port.refuse_joins(mgid=wire.mgid(GROUP)):
        listener = traffic.Listener(a, GROUP)
        rises("join_refusals")
    with a.port.silence_sa():
        a.pin_neighbour(b)
        traffic.send(a, b.ip)
        rises("join_timeouts", "path_timeouts")
    a.ib0.wait_until_ready()
    listener.close()
    rises("joins_granted", "leaves")
    with a.port.refuse_paths(dgid=c.port.gid):
        a.pin_neighbour(c)
        traffic.send(a, c.ip)
        rises("path_refusals")

    connect(a)
    b.hca.fail_verb("create_qp", FOREVER)
    traffic.Stream(a, b, b.ip, interval_us=100000)
    rises("paths_found", "conn_rejected", "conn_fallbacks")
    with a.port.drop_cm():
        a.ib0.set_mode("datagram")
        a.guest.wait_for(lambda: not a.ib0.connections("out"), "the failures to be forgotten")
        connect(a)
        rises("conn_timeouts")
        a.guest.wait_for(lambda: a.ib0.connections("out")[0]["state"] == "connecting", "a retry")
        a.ib0.set_mode("datagram")
        rises("conn_closed")


@pytest.mark.plain_verbs
def test_a_flood_of_one_event_leaves_the_rest_in_the_journal(a):
    a.port.fail_send()
    traffic.send(a, GROUP)
    a.guest.wait_for(lambda: "send failed" in a.ib0.journal(), "the entry")

    for mtu in range(1500, 2000):
        a.write("/sys/class/net/ib0/mtu", f"{mtu}")

    journal = a.ib0.journal()
    assert "send failed" in journal and "MTU is now 1999" in journal


@pytest.mark.plain_verbs
def test_tracepoints_follow_states_and_both_data_paths(a, b):
    a.guest.write(f"{TRACING}/trace", "")
    a.guest.write(f"{TRACING}/events/ipoib/enable", "1")

    a.ping(b.ip, "-s 100")
    connect(a)
    a.ping(b.ip, "-s 9000")

    a.guest.write(f"{TRACING}/events/ipoib/enable", "0")
    trace = a.guest.read(f"{TRACING}/trace")
    for pattern in (rf"ipoib_state: dev=ib0 connected to {b.port.gid}",
                    r"ipoib_count: dev=ib0 counter=conn_established",
                    rf"ipoib_send: dev=ib0 qpn={a.ib0.qpn:#x} mode=datagram len=132",
                    rf"ipoib_receive: dev=ib0 qpn={b.ib0.qpn:#x} mode=datagram len=132",
                    r"ipoib_send: .* mode=connected len=9032",
                    r"ipoib_receive: .* mode=connected len=9032",
                    r"ipoib_post: .* requests=1 status=0",
                    r"ipoib_complete: .* requests=1 status=0"):
        assert re.search(pattern, trace), pattern
