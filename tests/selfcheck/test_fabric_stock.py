# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The fabric carries the kernel's own IPoIB driver, which knows nothing of it."""

import pytest

from lab.load import traffic
from lab.net.capture import SwitchCapture
from lab.net.fabric import PROFILES, REP_PRIVATE_DATA, Cm
from lab.net.opensm import Partition
from lab.two_guests import quiet_stock_driver

pytestmark = [pytest.mark.driver("stock"), pytest.mark.light]


@pytest.fixture
def connect(subnet):
    def connect(*nodes):
        for node in nodes:
            node.ib0.set_mode("connected")

    yield connect
    quiet_stock_driver(subnet)


@pytest.mark.parametrize("profile", PROFILES)
def test_datagram_mode(a, b, profile):
    a.ping(b.ip, "-s 8000")
    traffic.transfer(a, b, b.ip)
    traffic.transfer(b, a, a.ip6)

    sent, received = a.port.counters(), b.port.counters()
    assert bool(sent["tx_lso"]) == (profile in ("mlx4", "mlx5"))
    assert bool(sent["tx_checksum"]) == bool(received["rx_checksum"]) == (
        profile in ("arbel", "mlx4", "mlx5"))
    assert sent["sa_joins"] >= len(a.ib0.attached()) and sent["sa_path_queries"] == 1
    assert not sent["rc_sends"]


def test_a_4k_mtu(subnet):
    subnet.sm.restart(Partition(mtu=4096))
    a, b = subnet.add_nodes("a", "b", profile="mlx4")
    a.ping(b.ip, "-s 4064 -M do")


def test_the_sa_refuses_a_join_and_routes_a_path(a, b):
    with a.port.route_paths(), a.port.refuse_joins(mgid="ff12:401b:ffff::f01:203") as refusal:
        a.ping(b.ip)
        traffic.send(a, "ff02::123")
        traffic.Listener(a, "239.1.2.3", dev="ib0")
        a.guest.wait_for(lambda: "status -22" in a.guest.kernel_log(), "the join to be refused")
        assert refusal.hits
    a.guest.wait_for(lambda: a.port.counters()["sa_send_only_joins"], "a send-only join")
    assert a.port.counters()["tx_unicast_grh"] and not b.port.counters()["tx_unicast_grh"]

    a.ib0.down()
    a.guest.wait_for(lambda: a.port.counters()["sa_leaves"], "a leave")


@pytest.mark.parametrize("profile, limits", [("tavor", {}), ("generic", {"max_srq_sge": 0})],
                         ids=["srq", "no_srq"])
def test_connected_mode(subnet, connect, limits):
    a, b = subnet.add_nodes("a", "b", **limits)
    connect(a, b)
    a.ping(b.ip, "-s 60000 -M do")
    traffic.transfer(a, b, b.ip)
    traffic.transfer(b, a, a.ip6)

    assert bool(a.hca.srqs()) == (not limits)
    assert {(qp.dlid, qp.dest_qpn) for qp in a.port.connections()} == {
        (b.port.lid, qp.qpn) for qp in b.port.connections()} != set()
    assert {name: n for name, n in a.port.counters().items() if n and name.startswith("cm_")} == {
        "cm_req": 1, "cm_rep": 1, "cm_rtu": 1}


def test_cm_faults(a, b, connect):
    a.ping(b.ip)
    connect(a)

    # With no RTU, the first packet has to establish the connection.
    with a.port.drop_cm(Cm.RTU) as rule:
        a.ping(b.ip)
        assert rule.hits and a.port.counters()["rc_sends"]

    a.port.fail_rc_send()
    a.ping(b.ip)
    assert a.port.counters()["send_errors"] == 1 and a.port.counters()["cm_req"] == 2

    connect(b)
    with a.port.patch_cm(Cm.REP, REP_PRIVATE_DATA + 4, bytes(4)):
        traffic.send(b, a.ip)
        b.guest.wait_for(lambda: b.port.counters()["cm_rej"], "a receive size of 0 to be rejected")


def test_tshark_reads_a_capture(subnet, connect, tmp_path):
    capture = SwitchCapture(subnet.fabric, tmp_path / "switch.pcap", smps=True)
    a, b = subnet.add_nodes("a", "b", profile="mlx4")
    a.ping(b.ip, "-s 57")
    a.ping(b.ip6)
    connect(a)
    a.ping(b.ip, "-s 10000")
    capture.stop()

    assert capture.malformed() == []
    assert (f"{a.port.lid}", "0xffffff", "ff12:401b:ffff::ffff:ffff", b.ip) in capture.fields(
        "arp", "infiniband.lrh.slid", "infiniband.bth.destqp", "infiniband.grh.dgid",
        "arp.dst.proto_ipv4")
    assert capture.fields("icmp.type == 8 && ip.len == 85", "infiniband.bth.padcnt",
                          "infiniband.deth.srcqp", "icmp.checksum.status")[0] == (
        "3", f"{a.ib0.qpn:#010x}", "1")
    assert capture.fields("infiniband.cm.req", "infiniband.cm.req.serviceid") == [
        (f"{0x1000000000000000 + b.ib0.qpn:#018x}",)]
    opcodes = capture.fields("infiniband.bth.opcode < 32", "infiniband.bth.opcode")
    assert opcodes[:4] == [("0",), ("1",), ("2",), ("17",)]  # first, middle, last and the ACK
    for layer in ("icmpv6.type == 135", "infiniband.mcmemberrecord.mgid",
                  "infiniband.pathrecord.dgid", "infiniband.portinfo.lid"):
        assert capture.fields(layer, "frame.number")

    capture = SwitchCapture(subnet.fabric, capture.path, size=4096)
    a.ping(b.ip, "-s 10000")
    with pytest.raises(AssertionError, match="no room"):
        capture.stop()
