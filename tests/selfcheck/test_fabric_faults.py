# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Each fault of an HCA does what it says, and stops when it is spent or lifted."""

import errno

import pytest

from fabric.selftest import verbs
from fabric.selftest.verbs import COMPLETION, Buffer, Cq, Qp, Work, fails, hosts
from lab.net.fabric import FOREVER, ROOT, Event, Status

pytestmark = verbs.MARKS
OK, FLUSHED = Status.SUCCESS, Status.WR_FLUSH_ERR


def test_failed_receives_and_refused_posts(subnet):
    host, = hosts(subnet, "mlx4")
    qp = Qp(host).start()

    receives = [Work([Buffer(host, 64).sge]) for _ in range(5)]
    sends = [qp.datagram(qp) for _ in range(3)]
    host.port.refuse_post_recv(position=4)
    host.port.refuse_post_send(position=1, error=errno.EIO)
    qp.post_send(qp.datagram(Qp(host)))
    for post, chain, error, refused in ((qp.post_recv, receives, errno.ENOMEM, 4),
                                        (qp.post_send, sends, errno.EIO, 1)):
        with pytest.raises(verbs.Refused) as refusal:
            post(*chain)
        assert (refusal.value.errno, refusal.value.refused) == (error, chain[refused].id)
    assert qp.send_cq.statuses(2) == [OK, OK] and qp.recv_cq.statuses() == [OK]

    host.port.fail_receive(status=Status.GENERAL_ERR, fatal=False)
    qp.send(sends[1])
    assert qp.recv_cq.statuses() == [Status.GENERAL_ERR] and qp.query() == "RTS"
    host.port.fail_receive()
    qp.send(sends[2])
    assert qp.recv_cq.statuses(2) == [Status.LOC_PROT_ERR, FLUSHED] and qp.query() == "ERR"


def test_events(subnet):
    host, = hosts(subnet, "mlx4")

    for event, state in ((Event.PATH_MIG, "RTS"), (Event.QP_FATAL, "ERR"),
                         (Event.QP_REQ_ERR, "ERR"), (Event.QP_ACCESS_ERR, "ERR")):
        qp = Qp(host).start()
        host.hca.raise_qp_event(qp.qpn, event)
        qp.wait_for_event(event)
        assert qp.query() == state and qp.handlers_ran_in_hardirq()

    qp = Qp(host).start()
    qp.expect()
    host.hca.fail_cq(qp.listed.send_cq)
    qp.send_cq.wait_for_event(Event.CQ_ERR)
    assert qp.recv_cq.statuses() == [FLUSHED]

    host.port.raise_event(Event.PORT_ERR)
    host.wait_for_port_event(Event.PORT_ERR)
    assert host.port.state == "ACTIVE"


def test_a_lost_interrupt_disarms_the_cq(subnet):
    host, = hosts(subnet, "generic")
    qp = Qp(host).start()
    host.hca.lose_interrupt()

    for _ in range(2):
        qp.send_cq.arm()
        qp.send(qp.datagram(qp))
        assert not qp.send_cq.listed.armed
    qp.send_cq.wait_for_event(COMPLETION)
    assert qp.send_cq.events() == [COMPLETION] and host.hca.counters()["lost_interrupts"] == 1


def test_control_verbs_fail_or_take_their_time(subnet):
    host, = hosts(subnet, "mlx4")
    qp = Qp(host).start()

    for verb, call in (("create_ah", lambda: host.ah(1)), ("create_cq", lambda: Cq(host)),
                       ("create_qp", lambda: Qp(host)), ("create_srq", lambda: verbs.Srq(host)),
                       ("modify_qp", lambda: qp.modify("RTS")), ("query_qp", qp.query),
                       ("alloc_pd", lambda: verbs.Host(host.port)),
                       ("destroy_cq", lambda: Cq(host).destroy())):
        host.hca.fail_verb(verb, skip=1, error=errno.EAGAIN)
        call()
        with fails(errno.EAGAIN):
            call()
        call()
    assert host.hca.counters()["verb_faults"] == 8

    host.hca.slow_verb("attach_mcast", 500)
    started = host.guest.now()
    qp.attach("ff12::1")
    assert host.guest.now() - started >= 0.5

    host.hca.fail_verb("query_qp", FOREVER)
    subnet.fabric.clear_faults()
    assert qp.query() == "RTS"


def test_an_hca_dies_loudly(subnet):
    host, = hosts(subnet, "mlx4")
    qp = Qp(host).start()
    qp.expect()
    work = qp.datagram(qp)
    host.port.stall_sends()
    qp.post_send(work)

    host.hca.die()
    host.wait_for_port_event(Event.DEVICE_FATAL)
    assert qp.send_cq.statuses() == qp.recv_cq.statuses() == [FLUSHED]
    subnet.fabric.clear_faults()
    for call in lambda: qp.post_send(work), qp.expect, qp.query, lambda: Cq(host):
        with fails(errno.EIO):
            call()
    assert host.port.state == "DOWN"
    qp.modify("RESET")
    qp.destroy()


def test_an_hca_dies_silently_and_is_removed(subnet):
    host, peer = hosts(subnet, "mlx4", "generic")
    qp, sender = Qp(host).start(), Qp(peer).start()
    qp.expect()

    host.hca.die(loudly=False)
    qp.post_send(qp.datagram(sender))
    qp.modify("ERR")
    # The fabric serves QPs in turn, so the dead one has had its chance after this.
    sender.send(sender.datagram(qp))
    assert qp.send_cq.poll() == qp.recv_cq.poll() == [] and host.port.state == "ACTIVE"
    subnet.fabric.clear_faults()
    assert qp.send_cq.statuses() == qp.recv_cq.statuses() == [FLUSHED]

    guid = host.port.guid
    for hca in host.hca, peer.hca:
        hca.die(loudly=False)
        hca.remove()
    assert subnet.fabric.objects() == {}
    assert subnet.guest.listdir("/sys/class/infiniband") == ["sm"]
    assert subnet.fabric.add_hca(host.hca.name, "generic").port().guid == guid


def test_bad_commands_are_refused(subnet):
    for line, error in (
        ("nonsense", errno.EINVAL),
        ("add", errno.EINVAL),
        ("add name=sm", errno.EEXIST),
        ("add name=../x", errno.EINVAL),
        ("add name=x profile=mlx9", errno.EINVAL),
        ("add name=x ports=3", errno.ERANGE),
        ("add name=x name=y", errno.EINVAL),
        ("add name=x qpn=1", errno.EINVAL),
        ("remove hca=x", errno.ENODEV),
        ("cable hca=sm port=2 plugged=0", errno.ENODEV),
        ("cable hca=sm port=one plugged=0", errno.EINVAL),
        ("qp_event hca=sm qpn=77 event=1", errno.ENOENT),
        ("port_event hca=sm port=1 event=1", errno.EINVAL),
        ("verb hca=sm name=post_send", errno.EINVAL),
        ("inject hca=sm port=1 qpn=2 qkey=0 pkey=0 data=abc", errno.EINVAL),
        ("mad_rule id=0 action=patch patch=255:0000:ffff", errno.EINVAL),
    ):
        with fails(error):
            subnet.guest.write(f"{ROOT}/control", line)
    assert [hca.name for hca in subnet.fabric.hcas()] == ["sm"]
