# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What the driver puts on the wire, as tshark reads it."""

import pytest

from lab.net.capture import SwitchCapture
from lab.net.subnet import connect

BROADCAST_MGID = "ff12:401b:ffff::ffff:ffff"
SA_REQUEST = "infiniband.mad.mgmtclass == 3 && infiniband.mad.method < 0x80"


def numbers(rows):
    return {tuple(int(field, 0) for field in row) for row in rows}


def check_address_resolution(sent, a, b):
    assert set(sent("arp.opcode == 1", "arp.hw.type", "arp.hw.size", "arp.src.hw",
                    "infiniband.grh.dgid", "infiniband.bth.destqp")) == {
        ("32", "20", a.ib0.address.hex(), BROADCAST_MGID, "0xffffff")}
    assert numbers(sent("arp", "infiniband.deth.q_key", "infiniband.deth.srcqp",
                        "infiniband.rwh.etype")) == {(0x0B1B, a.ib0.qpn, 0x0806)}
    assert set(sent(f"icmpv6.nd.ns.target_address == {b.ip6}", "infiniband.grh.dgid",
                    "icmpv6.opt.length")) == {("ff12:601b:ffff::1:ff00:2", "3")}


def check_sa_requests(sent, a, b):
    def joins(mgid):
        return numbers(sent(f"{SA_REQUEST} && infiniband.mcmemberrecord.mgid == {mgid}",
                            "infiniband.sa.componentmask", "infiniband.mcmemberrecord.joinstate",
                            "infiniband.mcmemberrecord.p_key"))

    # MGID, PortGID, P_Key and JoinState; then also all that the broadcast group hands down
    assert joins(BROADCAST_MGID) == {(0x10083, 1, 0xFFFF)}
    assert joins("ff12:401b:ffff::1") == {(0x173F7, 1, 0xFFFF)}
    assert joins("ff12:601b:ffff::1:ff00:2") == {(0x173F7, 8, 0xFFFF)}
    # DGID, SGID, TClass, NumbPath and P_Key
    assert numbers(sent(f"{SA_REQUEST} && infiniband.pathrecord.dgid == {b.port.gid}",
                        "infiniband.sa.componentmask", "infiniband.pathrecord.numbpath")) == {
        (0x340C, 1)}


def check_connection_set_up(sent, a, b):
    private = f"{a.ib0.qpn:08x}{65524:08x}"
    assert numbers(sent("infiniband.cm.req", "infiniband.cm.req.serviceid",
                        "infiniband.cm.req.transpsvctype", "infiniband.cm.req.startpsn",
                        "infiniband.cm.req.rnrretrcount", "infiniband.cm.req.remoteresptout",
                        "infiniband.cm.req.maxcmretr", "infiniband.cm.req.srq")) == {
        (0x1000000000000000 + b.ib0.qpn, 0, 0, 0, 18, 15, 1)}
    for message in "req", "rep":
        data = sent(f"infiniband.cm.{message}", f"infiniband.cm.{message}.private")
        assert {text.rstrip("0") for text, in data} == {private}
    assert sent("infiniband.cm.rtu.localcommid", "frame.number")


@pytest.mark.light
@pytest.mark.icount
def test_tshark_finds_every_field_as_specified(subnet, tmp_path):
    a, b = subnet.add_nodes("a", "b", up=False)
    connect(a, b)
    capture = SwitchCapture(subnet.fabric, tmp_path / "subnet.pcap")
    for node in a, b:
        node.ib0.up()
        node.ib0.wait_until_ready()
    a.ping(b.ip, "-s 30000")
    a.ping(b.ip6, "-s 1000")
    capture.stop()

    def sent(display_filter, *fields):
        return capture.fields(f"infiniband.lrh.slid == {a.port.lid} && {display_filter}", *fields)

    assert capture.malformed() == []
    check_address_resolution(sent, a, b)
    check_sa_requests(sent, a, b)
    check_connection_set_up(sent, a, b)
    # An RC SEND Only, with the same header as a datagram has
    assert numbers(sent("icmpv6.type == 128", "infiniband.bth.opcode", "infiniband.rwh.etype",
                        "icmpv6.checksum.status")) == {(4, 0x86DD, 1)}
