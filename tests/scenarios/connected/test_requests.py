# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Requests to our service ID that are not what they should be."""

import struct

import pytest

from lab.load import traffic
from lab.net import fabric
from lab.net.fabric import REQ_PRIVATE_DATA, Cm
from lab.net.subnet import connect

pytestmark = pytest.mark.icount

LONG = 9000
REQ_LOCAL_GID = fabric.CM_MESSAGE + 56
SIDR_REQ = 0x17
QP1_QKEY = 0x80010000


@pytest.mark.parametrize("sa", [
    pytest.param("answers", marks=pytest.mark.stock_falls_short("accepts it")),
    pytest.param("is_silent", marks=pytest.mark.light),
])
def test_a_request_in_anothers_name_does_not_end_its_connection_if_the_sa(a, b, c, sa):
    c.ping(a.ip)
    connect(b, c)
    stream = traffic.Stream(b, a, a.ip, size=LONG, interval_us=100000)
    qp, = a.port.connections()
    c.port.patch_cm(Cm.REQ, REQ_LOCAL_GID, b.port.gid.packed)
    c.port.patch_cm(Cm.REQ, REQ_PRIVATE_DATA, b.ib0.qpn.to_bytes(4, "big"))
    if sa == "is_silent":
        a.port.silence_sa()
    replies = a.port.counters()["cm_rep"]

    traffic.send(c, a.ip, size=LONG)

    a.guest.wait_for(lambda: a.port.counters()["cm_rej"] or a.port.counters()["cm_rep"] > replies,
                     "an answer")
    stream.wait_for_more()
    assert stream.stop() == 0
    assert qp.qpn in [other.qpn for other in a.port.connections()]
    if sa == "answers":
        assert a.port.counters()["cm_rep"] == replies
        assert f"from LID {c.port.lid:#x} claims to be from {b.port.gid}" in a.guest.kernel_log()


@pytest.mark.light
@pytest.mark.parametrize("sa", ["answers", "is_silent"])
def test_a_peer_that_really_has_a_new_lid_is_not_refused_if_the_sa(subnet, a, b, sa):
    connect(b)
    b.pin_neighbour(a)
    traffic.deliver(b, a, a.ip, size=LONG)
    b.port.drop_cm(Cm.DREQ)
    b.ib0.down()
    subnet.sm.move(b.port, 0x300)
    if sa == "is_silent":
        a.port.silence_sa()
    b.ib0.up()
    b.ib0.wait_until_ready()
    b.pin_neighbour(a)

    traffic.deliver(b, a, a.ip, size=LONG)

    assert a.port.counters()["cm_rej"] == 0


@pytest.mark.stock_falls_short("never answers, and keeps the CM ID")
def test_a_sidr_request_is_refused(a, b):
    header = struct.pack(">4BHHQHHI", 1, fabric.CLASS_CM, 2, 3, 0, 0, 1, SIDR_REQ, 0, 0)
    request = struct.pack(">IHHQ", 77, 0xFFFF, 0, 1 << 60 | a.ib0.qpn)

    # ib_cm would take the second for a repeat if it still had the first one's ID.
    for count in 1, 2:
        a.port.inject(1, (header + request).ljust(256, b"\0"), slid=b.port.lid, source_qpn=1,
                      qkey=QP1_QKEY, pkey=0xFFFF)
        a.guest.wait_for(lambda: a.port.counters()["cm_other"] == count, "the refusal", 5)

    a.guest.wait_for(lambda: a.ib0.counters()["conn_refused"] == 2, "both to be counted")
