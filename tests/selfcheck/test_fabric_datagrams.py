# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What the fabric checks, delivers and computes for datagrams."""

import errno
import struct

from fabric.selftest import verbs
from fabric.selftest.verbs import GRH, Buffer, Qp, Work, breaks, fails, hosts
from lab.net.fabric import MULTICAST_QPN, Event, Status
from lab.net.opensm import Partition

pytestmark = verbs.MARKS
OK = Status.SUCCESS
GROUP = "ff12::1"
TCP, UDP = 6, 17
FIN, PSH, ACK, CWR = 0x01, 0x08, 0x10, 0x80


def test_keys_addresses_and_lengths_are_checked(subnet):
    a, b = hosts(subnet, "mlx4", "arbel")
    sender, receiver = Qp(a).start(), Qp(b).start()
    good = sender.datagram(receiver)

    assert sender.send(good) == OK
    inbox, = receiver.expect().values()
    for work in (Work(good.sges, good.ah, receiver.qpn, qkey=verbs.QKEY + 1),
                 Work(good.sges, good.ah, receiver.qpn + 1),
                 Work(good.sges, a.ah(b.port.lid, "fe80::1"), receiver.qpn)):
        assert sender.send(work) == OK
    b.port.inject(receiver.qpn, b"other partition", pkey=0x8001)
    b.port.inject(receiver.qpn, bytes(2049))
    assert b.port.drops() == {f"drop_{cause}": 1
                              for cause in ("no_buffer", "qkey", "no_qp", "gid", "pkey", "mtu")}

    before = subnet.fabric.switch_counters()
    sender.send(Work(good.sges, a.ah(0xBFFF), receiver.qpn))
    sender.send(sender.datagram(receiver, bytes(2049)))
    for cause in "drop_no_route", "drop_mtu":
        assert subnet.fabric.switch_counters()[cause] == before[cause] + 1

    sender.send(Work(good.sges, good.ah, receiver.qpn, qkey=0x80000000))
    arrival, = receiver.recv_cq.take()
    assert (arrival.length, arrival.slid, arrival.source_qpn) == (GRH + 4, a.port.lid, sender.qpn)
    assert inbox.read()[GRH:arrival.length] == b"data"

    receiver.expect(size=GRH + 3)
    with breaks(b, "recv_too_short"):
        sender.send(good)
    assert receiver.recv_cq.statuses() == [Status.LOC_LEN_ERR] and receiver.query() == "ERR"
    with breaks(a, "send_too_long"):
        assert sender.send(sender.datagram(receiver, bytes(4097))) == Status.LOC_LEN_ERR


def test_limited_members_of_a_partition_hear_only_full_ones(subnet):
    host, = hosts(subnet, "mlx4")
    subnet.sm.reconfigure(Partition(), Partition(1, "ALL=limited", ipoib=False))
    host.wait_for_port_event(Event.PKEY_CHANGE)
    qp = Qp(host).start(pkey_index=1)
    qp.expect()

    assert qp.listed.pkey == 1 and qp.send(qp.datagram(qp)) == OK
    assert host.port.drops() == {"drop_pkey": 1}
    host.port.inject(qp.qpn, b"from a full member", pkey=0x8001)
    assert qp.recv_cq.statuses() == [OK]


def test_multicast_loops_back_unless_blocked(subnet):
    host, other_port = hosts(subnet, "mlx4", ports=2)
    plain, blocking = Qp(host).start(), Qp(host, flags=verbs.BLOCK_LOOPBACK).start()
    elsewhere = Qp(other_port).start()
    for qp in plain, blocking, elsewhere:
        qp.attach(GROUP)
        qp.expect(2)

    # The switch has no entry for this MLID, so nothing reaches the other port.
    work = Work([Buffer(host, b"data").sge], host.ah(0xC3FF, GROUP), MULTICAST_QPN)
    assert plain.send(work) == blocking.send(work) == OK
    assert [[arrival.source_qpn for arrival in qp.recv_cq.poll()]
            for qp in (plain, blocking, elsewhere)] == [[plain.qpn, blocking.qpn], [plain.qpn], []]
    host.port.inject(plain.qpn, b"nobody's", dgid="ff12::2")
    assert host.port.drops() == {"drop_not_attached": 1}


def test_attaching_goes_by_mgid_alone_and_has_limits(subnet):
    host, = hosts(subnet, "tavor", max_groups=2)
    qp = Qp(host).start()

    old = qp.attach(GROUP, 0xC000)
    with breaks(host, "double_attach"):
        new = qp.attach(GROUP, 0xC004)
    old.destroy()
    assert host.hca.groups() == []
    with fails(errno.EBUSY):
        qp.destroy()
    with breaks(host, "bad_detach"), fails(errno.EINVAL):
        new.destroy()

    qp.attach("ff12::2")
    qp.attach(GROUP)
    with fails(errno.ENOMEM):
        qp.attach("ff12::3")
    assert [(str(group.mgid), group.qpns) for group in host.hca.groups()] == [
        (GROUP, (qp.qpn,)), ("ff12::2", (qp.qpn,))]


def test_a_group_takes_only_so_many_qps(subnet):
    host, = hosts(subnet, "tavor")
    for _ in range(56):
        Qp(host).attach(GROUP)
    with fails(errno.ENOMEM):
        Qp(host).attach(GROUP)


def checksum(data):
    total = int.from_bytes(data + bytes(len(data) % 2), "big") % 0xFFFF
    return struct.pack("!H", 0xFFFF - total if total else 0)


def frame(protocol, payload, summed=True, ident=0xFFFF, sequence=0xFFFFFF00, flags=ACK):
    """An IPoIB frame, with right checksums or with rubbish in their place."""
    def fill(header, offset, covered):
        return header[:offset] + (checksum(covered) if summed else b"??") + header[offset + 2:]

    l4 = (struct.pack("!HHIIBBHHH", 1, 2, sequence, 3, 5 << 4, flags, 4, 0, 0) if protocol == TCP
          else struct.pack("!HHHH", 1, 2, 8 + len(payload), 0)) + payload
    addresses = bytes([192, 0, 2, 1, 192, 0, 2, 2])
    pseudo_header = addresses + struct.pack("!HH", protocol, len(l4))
    ip = struct.pack("!BBHHHBBH", 0x45, 0, 20 + len(l4), ident, 0, 64, protocol, 0) + addresses
    return (b"\x08\x00\x00\x00" + fill(ip, 10, ip)
            + fill(l4, 16 if protocol == TCP else 6, pseudo_header + l4))


def arrivals(qp, inboxes, count):
    return [(inboxes[arrival.id].read()[GRH:arrival.length], arrival.flags)
            for arrival in qp.recv_cq.take(count)]


def test_checksum_offload(subnet):
    arbel, tavor = hosts(subnet, "arbel", "tavor")
    qp, plain = Qp(arbel).start(), Qp(tavor).start()
    inboxes = qp.expect(8)
    offloaded = verbs.SIGNALED | verbs.IP_CSUM

    for protocol in TCP, UDP:
        sound, unsummed = frame(protocol, b"odd"), frame(protocol, b"odd", summed=False)
        damaged = [sound[:-1] + b"!", sound[:12] + b"!" + sound[13:]]
        qp.send(qp.datagram(qp, unsummed, offloaded))
        for data in sound, *damaged:
            qp.send(qp.datagram(qp, data))
        assert arrivals(qp, inboxes, 4) == [(sound, verbs.WC_IP_CSUM_OK)] * 2 + [
            (data, 0) for data in damaged]

    inboxes = plain.expect()
    qp.send(qp.datagram(plain, unsummed, offloaded))
    assert arrivals(plain, inboxes, 1) == [(sound, 0)]
    with breaks(arbel, "bad_offload"):
        assert qp.send(qp.datagram(qp, b"\x86\xdd" + sound[2:], offloaded)) == Status.LOC_QP_OP_ERR


def test_lso(subnet):
    host, = hosts(subnet, "mlx4")
    qp = Qp(host, flags=verbs.CREATE_LSO).start()
    inboxes = qp.expect(3, 512)
    data = bytes(range(250)) * 2
    payload = Buffer(host, data)
    header = frame(TCP, data, summed=False, flags=ACK | CWR | PSH | FIN)[:44]

    def lso(header, mss=200):
        return Work([payload.part(0, 150), payload.part(150, 350)], host.ah(host.port.lid), qp.qpn,
                    opcode=verbs.LSO, flags=verbs.SIGNALED | verbs.IP_CSUM, header=header, mss=mss)

    assert qp.send(lso(header)) == OK
    assert [segment for segment, _ in arrivals(qp, inboxes, 3)] == [
        frame(TCP, data[:200], flags=ACK | CWR),
        frame(TCP, data[200:400], ident=0, sequence=0xFFFFFFC8),
        frame(TCP, data[400:], ident=1, sequence=0x90, flags=ACK | PSH | FIN)]
    counters = host.port.counters()
    assert (counters["tx_lso"], counters["tx_checksum"], counters["tx_packets"]) == (1, 1, 3)

    with breaks(host, "bad_offload"), fails(errno.EINVAL):
        qp.post_send(lso(header.ljust(125)))
    for rule, work in ("bad_offload", lso(header[:-1])), ("send_too_long", lso(header, 4053)):
        with breaks(host, rule):
            assert qp.send(work) != OK
        qp.modify("RTS", assume="SQE")
