# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""RC QPs and SRQs: their rules, timers and faults."""

import errno

import pytest

from fabric.selftest import verbs
from fabric.selftest.verbs import RC, Buffer, Qp, Srq, Work, breaks, fails, hosts
from lab.net.fabric import FOREVER, Event, Status

pytestmark = verbs.MARKS
OK, FLUSHED = Status.SUCCESS, Status.WR_FLUSH_ERR
LAST_WQE = Event.QP_LAST_WQE_REACHED
LONG = bytes(range(251)) * 10  # three packets
TIMEOUT_268_MS, RNR_164_MS = 16, 28


def connection(a, b, srq=None, psn=0, min_rnr_timer=1, **timers):
    """A sender in RTS and a receiver in RTR."""
    sender, receiver = Qp(a, RC), Qp(b, RC, srq=srq)
    receiver.accept(sender, psn, min_rnr_timer)
    sender.connect(receiver, psn, **timers)
    return sender, receiver


def timed(qp, work):
    started = qp.guest.now()
    return qp.send(work), qp.guest.now() - started


def test_messages_arrive_whole_across_a_psn_wrap(subnet):
    a, b = hosts(subnet, "mlx4", "tavor")
    sender, receiver = connection(a, b, psn=0xFFFFFE)
    source, target = Buffer(a, LONG), Buffer(b, len(LONG))
    receiver.post_recv(Work([target.part(0, 7), target.part(7, len(LONG) - 7)]), Work([]))

    sender.post_send(Work([source.part(0, 1500), source.part(1500, len(LONG) - 1500)]), Work([]))
    assert sender.send_cq.statuses(2) == [OK, OK]
    assert [arrival.length for arrival in receiver.recv_cq.take(2)] == [len(LONG), 0]
    assert target.read() == LONG
    receiver.wait_for_event(Event.COMM_EST)
    assert receiver.events() == [Event.COMM_EST] and sender.events() == []

    listed = sender.listed
    assert (listed.dlid, listed.dest_qpn, listed.path_mtu, listed.timeout) == (
        b.port.lid, receiver.qpn, 1024, 20)
    assert listed.sq_psn == receiver.listed.rq_psn == 2
    assert (a.port.counters()["rc_sends"], a.port.counters()["tx_packets"]) == (2, 4)

    for rule, work in (("bad_offload", sender.message(flags=verbs.IP_CSUM)),
                       ("lso_on_connection", Work([], opcode=verbs.LSO))):
        with breaks(a, rule), fails(errno.EINVAL):
            sender.post_send(work)


def test_lost_packets_are_sent_again_as_often_as_allowed(subnet):
    a, b = hosts(subnet, "mlx4", "generic")
    sender, receiver = connection(a, b, timeout=TIMEOUT_268_MS, retry_count=2)
    inboxes = receiver.expect(4, len(LONG))
    work = sender.message(LONG)

    def timeouts():
        return a.port.counters()["rc_timeouts"]

    # A middle packet, which a NAK reports; the last, and the ACK, which only the timer notices
    for port, skip, expected in (a.port, 1, 0), (a.port, 2, 1), (b.port, 0, 2):
        port.lose_rc_packets(skip=skip)
        assert sender.send(work) == OK and timeouts() == expected
        arrival, = receiver.recv_cq.poll()
        assert inboxes[arrival.id].read() == LONG

    b.port.silence()
    status, seconds = timed(sender, work)
    assert status == Status.RETRY_EXC_ERR and seconds >= 3 * 0.268 and timeouts() == 5
    assert (sender.query(), receiver.query()) == ("ERR", "RTR")
    b.port.silence(False)

    sender, receiver = Qp(a, RC), Qp(b, RC)
    receiver.accept(sender, psn=5)
    sender.connect(receiver, psn=0x900005, timeout=1)
    receiver.expect()
    assert sender.send(sender.message()) == Status.RETRY_EXC_ERR and not receiver.recv_cq.poll()


def test_an_empty_receive_queue(subnet):
    host, = hosts(subnet, "mlx4")

    def naks():
        return host.port.counters()["rc_rnr_naks"]

    sender, _ = connection(host, host)
    assert sender.send(sender.message()) == Status.RNR_RETRY_EXC_ERR and naks() == 1

    sender, _ = connection(host, host, min_rnr_timer=RNR_164_MS, rnr_retry=2)
    status, seconds = timed(sender, sender.message(LONG))
    assert status == Status.RNR_RETRY_EXC_ERR and seconds >= 2 * 0.163 and naks() == 4

    sender, receiver = connection(host, host, rnr_retry=7)
    receiver.expect()
    host.port.starve_rc(20)
    assert sender.send(sender.message()) == OK and naks() == 24


def test_errors_reach_the_ends_that_hardware_tells(subnet):
    a, b = hosts(subnet, "mlx4", "generic")

    sender, receiver = connection(a, b)
    receiver.expect(2, len(LONG) - 1)
    with breaks(b, "recv_too_short"):
        assert sender.send(sender.message(LONG)) == Status.REM_INV_REQ_ERR
    assert receiver.recv_cq.statuses(2) == [Status.LOC_LEN_ERR, FLUSHED]

    sender, receiver = connection(a, b)
    receiver.expect()
    b.port.fail_rc_receive()
    assert sender.send(sender.message()) == Status.REM_OP_ERR
    assert receiver.recv_cq.statuses() == [Status.LOC_PROT_ERR]

    (doomed, unaware), (spared, local) = connection(a, b), connection(a, a)
    unaware.expect()
    local.expect()
    a.port.fail_rc_send(FOREVER, dlid=b.port.lid, skip=1)
    doomed.post_send(*(doomed.message() for _ in range(3)))
    assert doomed.send_cq.statuses(3) == [OK, Status.RETRY_EXC_ERR, FLUSHED]
    assert spared.send(spared.message()) == OK and unaware.query() == "RTR"


def test_an_srq_hands_out_buffers_out_of_order(subnet):
    host, = hosts(subnet, "mlx4")
    srq = Srq(host, size=4)
    posted = list(srq.expect(4))
    with breaks(host, "rq_full"), fails(errno.ENOMEM):
        srq.expect()
    srq.call("limit_srq", 2)
    sender, receiver = connection(host, host, srq)

    filled = []
    for left in 3, 2, 1, 0:
        sender.send(sender.message())
        filled += [arrival.id for arrival in receiver.recv_cq.take()]
        assert (srq.listed.ready, srq.listed.limit) == (left, 2 if left >= 2 else 0)
    assert sorted(filled) == posted != filled
    srq.wait_for_event(Event.SRQ_LIMIT_REACHED)

    host.hca.refuse_post_srq(position=1)
    with fails(errno.ENOMEM):
        srq.expect(2)
    host.hca.raise_srq_event(srq.listed.srqn)
    srq.wait_for_event(Event.SRQ_ERR)
    receiver.wait_for_event(Event.QP_FATAL)
    assert receiver.recv_cq.poll() == [] and LAST_WQE not in receiver.events()


def test_last_wqe_reached(subnet):
    host, = hosts(subnet, "mlx4")
    srq = Srq(host)
    srq.expect(2, len(LONG))

    sender, receiver = connection(host, host, srq, timeout=0)
    host.port.lose_rc_packets(FOREVER, skip=1)
    sender.post_send(sender.message(LONG))
    host.guest.wait_for(lambda: srq.listed.ready == 1, "a message to be half received")
    receiver.modify("ERR")
    receiver.wait_for_event(LAST_WQE)
    assert receiver.recv_cq.poll()[0].status == FLUSHED and srq.listed.ready == 1

    _, lost = connection(host, host, srq)
    host.hca.lose_last_wqe()
    lost.modify("ERR")
    assert lost.send(Work([], opcode=verbs.RDMA_WRITE)) == FLUSHED

    _, late = connection(host, host, srq)
    host.hca.delay_last_wqe(500)
    started = host.guest.now()
    late.modify("ERR")
    late.wait_for_event(LAST_WQE)
    assert host.guest.now() - started >= 0.5
    assert lost.events() == [] and host.hca.counters()["lost_last_wqes"] == 1


def test_tavor_flushes_no_marker_before_rts(subnet):
    host, = hosts(subnet, "tavor")
    ready, unready = connection(host, host)

    for qp in unready, ready:
        qp.modify("ERR")
        qp.post_send(Work([]))
    assert ready.send_cq.statuses() == [FLUSHED] and unready.send_cq.poll() == []


@pytest.mark.parametrize("max_srq_sge, error", [(0, errno.EOPNOTSUPP), (2, errno.EINVAL)])
def test_an_hca_with_few_sges_or_no_srq(subnet, max_srq_sge, error):
    host, = hosts(subnet, "generic", max_sge=3, max_srq_sge=max_srq_sge)

    assert host.device.granted[1:3] == [3, max_srq_sge]
    with fails(error):
        Srq(host, sges=3)
    with fails(errno.EINVAL):
        Qp(host, RC, sges=4)
