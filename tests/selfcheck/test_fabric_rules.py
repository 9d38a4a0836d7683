# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The fabric's rules for queues, completions and objects, each broken on purpose."""

import errno

import pytest

from fabric.selftest import verbs
from fabric.selftest.verbs import COMPLETION, GRH, Buffer, Cq, Qp, Work, breaks, fails, hosts
from lab.net.fabric import Event, Status

pytestmark = verbs.MARKS
OK, FLUSHED = Status.SUCCESS, Status.WR_FLUSH_ERR


def test_work_runs_after_the_post_and_reads_its_payload_then(subnet):
    host, = hosts(subnet, "mlx4")
    qp = Qp(host).start()
    inbox, = qp.expect().values()
    payload = Buffer(host, b"early")
    work = Work([payload.sge], host.ah(host.port.lid), qp.qpn)

    host.port.stall_sends()
    qp.post_send(work)
    payload.write(b"later")
    host.port.stall_sends(False)
    assert qp.send_cq.statuses() == [OK]
    assert inbox.read()[GRH:GRH + 5] == b"later"

    def poll_right_after_post():
        found = host.call("atomic", str(work), qp.line("post_send"), qp.send_cq.line("poll", 1))
        return len(found.splitlines()) > 1 or not qp.send_cq.take()

    # The other CPU may be running the fabric just then, but not every time.
    assert not all(poll_right_after_post() for _ in range(5))


def test_only_tavor_needs_the_address_handle_until_the_poll(subnet):
    tavor, arbel = hosts(subnet, "tavor", "arbel")

    def destroy_before_the_send(qp):
        work = qp.datagram(qp)
        qp.host.port.stall_sends()
        qp.post_send(work)
        work.ah.destroy()
        qp.host.port.stall_sends(False)
        return qp.send_cq.statuses()

    assert destroy_before_the_send(Qp(arbel).start()) == [OK]
    with breaks(tavor, "ah_in_use"):
        assert destroy_before_the_send(Qp(tavor).start()) == [Status.LOC_QP_OP_ERR]

    qp = Qp(tavor).start()
    polled, unpolled = qp.datagram(qp), qp.datagram(qp)
    qp.post_send(polled, unpolled)
    qp.send_cq.wait_until_it_holds(2)
    qp.send_cq.poll(1)
    polled.ah.destroy()
    with breaks(tavor, "ah_in_use"):
        unpolled.ah.destroy()


def test_memory_is_reached_only_by_dma_address_and_key(subnet):
    real, virtual = hosts(subnet, "mlx4", "generic")
    assert [host.device.granted[0] for host in (real, virtual)] == [True, False]

    for host, other in (real, virtual), (virtual, real):
        own, foreign = Buffer(host, 8).sge, Buffer(other, 8).sge
        for rule, sge in (("bad_lkey", own._replace(lkey=foreign.lkey)),
                          ("bad_dma", own._replace(address=foreign.address))):
            qp = Qp(host).start()
            with breaks(host, rule):
                assert qp.send(Work([sge], host.ah(host.port.lid), qp.qpn)) == Status.LOC_PROT_ERR


@pytest.mark.boot_args("swiotlb=force")
def test_with_bounce_buffers_a_missing_sync_loses_data(subnet):
    host, = hosts(subnet, "mlx4")
    qp = Qp(host).start()
    inbox, = qp.expect().values()
    payload = Buffer(host, b"synced")
    payload.write(b"missed", sync=False)

    assert qp.send(Work([payload.sge], host.ah(host.port.lid), qp.qpn)) == OK
    assert inbox.read(sync=False)[GRH:GRH + 6] == bytes(6)
    assert inbox.read()[GRH:GRH + 6] == b"synced"


def test_a_slot_is_free_only_after_a_poll(subnet):
    host, = hosts(subnet, "mlx4")
    qp = Qp(host, size=3).start()
    assert qp.granted[1:] == [4, 4]
    qp.expect(4)
    chain = [qp.datagram(qp, flags=flags) for flags in (0, 0, verbs.SIGNALED, 0, 0)]

    with breaks(host, "sq_full"), pytest.raises(verbs.Refused) as refusal:
        qp.post_send(*chain)
    assert (refusal.value.errno, refusal.value.refused) == (errno.ENOMEM, chain[4].id)
    qp.recv_cq.wait_until_it_holds(4)
    with breaks(host, "sq_full", "rq_full"):
        with fails(errno.ENOMEM):
            qp.post_send(chain[4])
        with fails(errno.ENOMEM):
            qp.expect()

    assert [completion.id for completion in qp.send_cq.poll()] == [chain[2].id]
    assert qp.listed.sq_used == 1
    qp.recv_cq.poll(1)
    qp.expect()
    counters = host.port.counters()
    assert [counters[name] for name in ("doorbells", "send_wrs", "send_completions", "recv_posts",
                                        "recv_wrs", "recv_completions")] == [1, 4, 1, 2, 5, 4]


def test_malformed_work_requests_are_refused(subnet):
    host, other_port = hosts(subnet, "tavor", ports=2)
    qp = Qp(host, sges=2).start()
    sge, ah = Buffer(host, 8).sge, host.ah(host.port.lid)

    for rule, work in (
        ("too_many_sges", Work([sge] * 3, ah, qp.qpn)),
        ("empty_sge", Work([sge, sge._replace(length=0)], ah, qp.qpn)),
        ("inline_send", Work([sge], ah, qp.qpn, flags=verbs.INLINE)),
        ("bad_opcode", Work([sge], ah, qp.qpn, opcode=verbs.RDMA_WRITE)),
        ("bad_offload", Work([sge], ah, qp.qpn, flags=verbs.IP_CSUM)),
        ("bad_offload", Work([sge], ah, qp.qpn, opcode=verbs.LSO, header=bytes(44), mss=4)),
        ("bad_ah", Work([sge], None, qp.qpn)),
        ("bad_ah", Work([sge], other_port.ah(host.port.lid), qp.qpn)),
        ("bad_address", Work([sge], host.ah(0), qp.qpn)),
        ("bad_address", Work([sge], ah, 0x80000000 | qp.qpn)),
        ("bad_address", Work([sge], host.ah(0xC000), 0xFFFFFF)),
    ):
        with breaks(host, rule), fails(errno.EINVAL):
            qp.post_send(work)
    for rule, sges in ("too_many_sges", [sge] * 3), ("empty_sge", [sge._replace(length=0)]):
        with breaks(host, rule), fails(errno.EINVAL):
            qp.post_recv(Work(sges))


def test_profiles_grant_only_what_their_hardware_has(subnet):
    tavor, mlx4 = hosts(subnet, "tavor", "mlx4")
    assert (tavor.port.mtu, mlx4.port.mtu) == (2048, 4096)

    for flags in verbs.CREATE_LSO, verbs.BLOCK_LOOPBACK:
        with fails(errno.EOPNOTSUPP):
            Qp(tavor, flags=flags)
    with fails(errno.EOPNOTSUPP):
        Cq(tavor).call("moderate", 4, 10)
    with fails(errno.EINVAL):
        Qp(mlx4, inline=16)
    advertised = mlx4.device.granted[1]
    Qp(mlx4, verbs.RC, sges=advertised)
    for flags, sges in (0, advertised), (verbs.CREATE_LSO, 21):
        with fails(errno.EINVAL):
            Qp(mlx4, flags=flags, sges=sges)
    assert Cq(mlx4, 100).size == 127


@pytest.mark.parametrize("profile", ["mlx4", "generic"])
def test_arming(subnet, profile):
    host, = hosts(subnet, profile)
    qp = Qp(host).start()
    cq, work = qp.send_cq, qp.datagram(qp)

    assert cq.arm(verbs.ARM_NEXT | verbs.REPORT_MISSED) == 0
    for count in 1, 2:
        qp.post_send(work)
        cq.wait_until_it_holds(count)
    cq.wait_for_event(COMPLETION)
    assert host.port.counters()["interrupts"] == 1 and cq.handlers_ran_in_hardirq()

    missed = cq.arm(verbs.ARM_NEXT | verbs.REPORT_MISSED)
    assert (missed, host.port.counters()["interrupts"]) == {"mlx4": (0, 2),
                                                            "generic": (1, 1)}[profile]

    qp.expect(2)
    qp.recv_cq.arm(verbs.ARM_SOLICITED)
    for count, flags in (1, 0), (2, verbs.SOLICITED):
        qp.post_send(qp.datagram(qp, flags=flags))
        qp.recv_cq.wait_until_it_holds(count)
        assert qp.recv_cq.listed.armed == (not flags)


def test_moderation_waits_for_a_count_or_a_time(subnet):
    host, = hosts(subnet, "mlx4")
    qp = Qp(host).start()
    cq, work = qp.send_cq, qp.datagram(qp)
    cq.call("moderate", 3, 65535)

    cq.arm()
    started = host.guest.now()
    qp.post_send(work)
    cq.wait_for_event(COMPLETION)
    assert host.guest.now() - started >= 0.065

    cq.poll()
    cq.arm()
    qp.post_send(work, work, work)
    cq.wait_until_it_holds(3)
    assert not cq.listed.armed


def test_an_overrun_kills_the_cq_and_its_qp(subnet):
    host, = hosts(subnet, "mlx4")
    qp = Qp(host, cq_size=3).start()
    work = qp.datagram(qp)

    qp.post_send(work, work, work)
    qp.send_cq.wait_until_it_holds(3)
    with breaks(host, "cq_overrun"):
        qp.post_send(work)
        qp.send_cq.wait_for_event(Event.CQ_ERR)
    qp.wait_for_event(Event.QP_FATAL)
    assert qp.query() == "ERR" and qp.send_cq.poll() == []


def test_what_the_verbs_leave_undefined_is_poison(subnet):
    host, = hosts(subnet, "mlx4")
    qp = Qp(host).start()
    inboxes = qp.expect(3)
    work = qp.datagram(qp)

    qp.send(work)
    plain, = qp.recv_cq.take()
    assert plain.flags == 0 and inboxes[plain.id].read()[:GRH] == b"\xff" * GRH
    qp.send(Work(work.sges, host.ah(host.port.lid, host.port.gid), qp.qpn))
    routed, = qp.recv_cq.take()
    assert routed.flags == verbs.WC_GRH
    assert inboxes[routed.id].read()[8:GRH] == host.port.gid.packed * 2
    assert host.port.counters()["tx_unicast_grh"] == 1

    qp.modify("ERR")
    qp.post_send(work)
    (send,), (recv,) = qp.send_cq.take(), qp.recv_cq.take()
    assert (send.id, recv.id) == (work.id, max(inboxes))
    assert send.opcode & verbs.WC_RECV and not recv.opcode & verbs.WC_RECV
    for completion in send, recv:
        assert (completion.status, completion.qpn) == (FLUSHED, qp.qpn)
        assert min(completion.length, completion.source_qpn, completion.slid) > 1 << 24


def test_the_qp_state_machine(subnet):
    host, = hosts(subnet, "mlx4")
    qp = Qp(host)

    with breaks(host), fails(errno.EINVAL):
        qp.modify("ERR")
    for state, attributes in ("RTS", {"sq_psn": 0}), ("INIT", {"port": 1}), (
            "INIT", {"port": 1, "qkey": 0, "pkey_index": 64}):
        with breaks(host, "bad_transition"), fails(errno.EINVAL):
            qp.modify(state, **attributes)
    with breaks(host, "post_state"), fails(errno.EINVAL):
        qp.expect()
    qp.modify("INIT", port=1, qkey=verbs.QKEY, pkey_index=0)
    qp.expect()
    host.port.inject(qp.qpn, b"too soon")
    assert host.port.drops() == {"drop_qp_state": 1}
    qp.modify("RTR")
    with breaks(host, "post_state"), fails(errno.EINVAL):
        qp.post_send(qp.datagram(qp))

    qp.modify("RTS", sq_psn=0)
    for end in lambda: qp.modify("RESET"), qp.destroy:
        qp.post_send(qp.datagram(qp))
        qp.send_cq.wait_until_it_holds(1)
        end()
        assert qp.send_cq.poll() == qp.recv_cq.poll() == []
        if host.port.qps():
            qp.start().expect()


def test_a_failed_send_stops_only_the_send_queue(subnet):
    host, = hosts(subnet, "mlx4")
    qp = Qp(host).start()
    qp.expect(2)
    quiet = qp.datagram(qp, flags=0)

    host.port.fail_send()
    qp.post_send(quiet, quiet)
    assert qp.send_cq.statuses(2) == [Status.LOC_QP_OP_ERR, FLUSHED]
    assert qp.listed.state == "SQE" and qp.send(qp.datagram(qp)) == FLUSHED
    host.port.inject(qp.qpn, b"still heard")
    assert qp.recv_cq.statuses() == [OK]

    with breaks(host, "bad_transition"), fails(errno.EINVAL):
        qp.modify("RTS")
    assert qp.query() == "SQE"
    qp.modify("RTS")
    assert qp.send(qp.datagram(qp)) == OK
    assert host.port.counters()["send_errors"] == 1


def test_verbs_that_wait_for_firmware_may_not_be_called_atomically(rig, subnet):
    host, = hosts(subnet, "mlx4")
    qp = Qp(host)
    rig.expected_reports += ["BUG: sleeping function called", "Call Trace"]

    with breaks(host, "atomic_sleep"), fails(errno.EDEADLK):
        host.call("atomic", qp.line("query_qp"))


def test_objects_are_counted_by_owner(subnet):
    host, = hosts(subnet, "mlx4")
    qp = Qp(host).start()
    others = [qp.attach("ff12::1"), qp, host.ah(1), verbs.Srq(host), qp.send_cq, qp.recv_cq]
    counts = {"pd": 1, "mr": 1, "ah": 1, "cq": 2, "qp": 1, "srq": 1, "attach": 1}

    assert subnet.fabric.objects() == {f"{verbs.MODULE}.{kind}": n for kind, n in counts.items()}
    with breaks(host, "pd_in_use"), fails(errno.EBUSY):
        host.pd.destroy()
    for thing in *others, host.pd:
        thing.destroy()
    assert subnet.fabric.objects() == {}
    assert subnet.fabric.objects(core=True)["ib_core.qp"] == 4


def test_rdmavt_keeps_receives_across_a_reset_and_miscounts_them_after_a_flush(subnet):
    host, = hosts(subnet, "rdmavt")
    qp = Qp(host, size=32).start()
    qp.expect(20)
    host.port.inject(qp.qpn, b"counted")

    qp.modify("RESET")
    assert qp.listed.rq_ready == 19 and qp.recv_cq.statuses() == [OK]
    qp.start().modify("ERR")
    assert [completion.status for completion in qp.recv_cq.poll()] == [FLUSHED] * 19

    qp.modify("RESET")
    with breaks(host, "stale_receive"):
        host.port.inject(qp.start().qpn, b"too soon")
