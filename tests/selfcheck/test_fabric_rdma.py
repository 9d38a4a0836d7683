# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Memory regions, RDMA reads and writes, and the checks on them."""

import errno
import random

import pytest

from fabric.selftest import verbs
from fabric.selftest.verbs import (LOCAL_INV, LOCAL_WRITE, RC, RDMA_READ, RDMA_WRITE, REMOTE_READ,
                                   REMOTE_WRITE, SEND_WITH_INV, Buffer, Mr, Qp, Sge, Work, breaks,
                                   fails, hosts)
from lab.net.fabric import Event, Status

pytestmark = verbs.MARKS
OK, DENIED = Status.SUCCESS, Status.REM_ACCESS_ERR
REMOTE = REMOTE_READ | REMOTE_WRITE
EVERYTHING = LOCAL_WRITE | REMOTE
DATA = random.Random(0).randbytes(10000)  # three pages, and two pieces of a read
MARGIN = 100
TIMEOUT_67_MS = 14


class Link:
    """A connection from a to b, which has registered the middle of a buffer."""

    def __init__(self, a, b, access=EVERYTHING, qp_access=REMOTE, size=64):
        self.qp, self.peer = Qp(a, RC), Qp(b, RC)
        self.qp.connect(self.peer, timeout=TIMEOUT_67_MS, retry_count=7, reads=2)
        self.peer.connect(self.qp, access=qp_access, reads=2)
        self.local, self.remote = Buffer(a, DATA[:size]), Buffer(b, size + 2 * MARGIN)
        self.mr = Mr(self.remote, MARGIN, size)
        assert self.peer.send(self.mr.registration(access)) == OK

    def work(self, opcode, offset=0, key=None, buffer=None):
        return Work([(buffer or self.local).sge], opcode=opcode,
                    aim=(0, key or self.mr.key, self.mr.address + offset))

    def is_denied(self, *arguments, **options):
        """And neither end's memory has changed."""
        before = self.local.read(), self.remote.read()
        if self.qp.send(self.work(*arguments, **options)) != DENIED:
            return False
        self.peer.wait_for_event(Event.QP_ACCESS_ERR)
        assert self.qp.query() == self.peer.query() == "ERR"
        return (self.local.read(), self.remote.read()) == before


@pytest.fixture
def ends(subnet):
    return hosts(subnet, "generic", "mlx4")


def invalidation(key):
    return Work([], opcode=LOCAL_INV, aim=(0, key))


def test_data_is_written_and_read_back_even_if_packets_are_lost(ends):
    a, b = ends
    link = Link(a, b, size=len(DATA))
    a.port.lose_rc_packets(skip=3)
    assert link.qp.send(link.work(RDMA_WRITE)) == OK
    assert link.remote.read() == bytes(MARGIN) + DATA + bytes(MARGIN)

    # The write's ACK must not pass for the response that was lost before it.
    for port, skip in (a.port, 0), (b.port, 3), (b.port, 9):
        copy = Buffer(a, len(DATA))
        port.lose_rc_packets(skip=skip)
        link.qp.post_send(link.work(RDMA_READ, buffer=copy), link.work(RDMA_WRITE))
        assert link.qp.send_cq.statuses(2) == [OK, OK] and copy.read() == DATA
    assert a.port.drops()["drop_rc_lost"] == b.port.drops()["drop_rc_lost"] == 2


@pytest.mark.parametrize("opcode, needed", [(RDMA_READ, REMOTE_READ), (RDMA_WRITE, REMOTE_WRITE)],
                         ids=["read", "write"])
def test_remote_access_is_checked(ends, opcode, needed):
    a, b = ends
    assert Link(a, b).is_denied(opcode, offset=1)
    assert Link(a, b).is_denied(opcode, offset=-1)
    assert Link(a, b, EVERYTHING & ~needed).is_denied(opcode)
    link = Link(a, b)
    assert link.is_denied(opcode, key=link.mr.key + 1)
    link = Link(a, b)
    assert link.is_denied(opcode, key=link.remote.sge.lkey)
    link, other_pd = Link(a, b), Link(a, verbs.Host(b.port))
    link.mr = other_pd.mr
    assert link.is_denied(opcode)

    link = Link(a, b)
    b.port.deny_remote_access(skip=1)
    assert not link.is_denied(opcode) and link.is_denied(opcode)
    assert b.port.counters()["rc_access_errors"] == 7

    link = Link(a, b, qp_access=REMOTE & ~needed)
    assert link.qp.send(link.work(opcode)) == Status.REM_INV_REQ_ERR


def test_either_end_can_invalidate_a_region(ends):
    link = Link(*ends)
    assert link.peer.send(invalidation(link.mr.key)) == OK
    assert link.is_denied(RDMA_WRITE)

    link = Link(*ends)
    link.peer.expect()
    assert link.qp.send(link.work(SEND_WITH_INV)) == OK
    assert link.peer.recv_cq.take()[0].flags == verbs.WC_WITH_INVALIDATE
    assert link.is_denied(RDMA_READ)

    link = Link(*ends, LOCAL_WRITE)
    link.peer.expect()
    assert link.is_denied(SEND_WITH_INV)


def test_the_owner_of_a_region_is_checked_too(ends):
    a, b = ends
    for misuse in (lambda link: link.mr.registration(EVERYTHING),
                   lambda link: invalidation(link.mr.key + 1),
                   lambda link: Mr(link.remote, 0, 1).registration(REMOTE_WRITE)):
        link = Link(a, b)
        with breaks(b, "bad_mr"):
            assert link.peer.send(misuse(link)) == Status.MW_BIND_ERR

    link = Link(a, b)
    link.qp.expect(2)
    assert link.peer.send(Work([Sge(link.mr.address, link.mr.length, link.mr.key)])) == OK
    with breaks(b, "bad_lkey"):
        beyond = Sge(link.mr.address + 1, link.mr.length, link.mr.key)
        assert link.peer.send(Work([beyond])) == Status.LOC_PROT_ERR


def test_work_that_a_qp_cannot_do_is_refused(subnet):
    host, = hosts(subnet, "tavor")
    qp = Qp(host, RC)
    qp.connect(qp)
    with fails(errno.EOPNOTSUPP):
        Mr(Buffer(host, 1), 0, 1)
    for work in invalidation(1), Work([], opcode=RDMA_READ):
        with breaks(host, "bad_opcode"), fails(errno.EINVAL):
            qp.post_send(work)
