# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The habits in which real providers differ, as the fabric's profiles have them."""

import errno
import re

import pytest

from lab.load import traffic
from lab.net import wire
from lab.net.fabric import (ATTR_MCMEMBER_RECORD, ATTR_PATH_RECORD, CLASS_SA, MCMEMBER_MTU,
                            METHOD_GET_RESP, METHOD_SET, PATH_SL, Bytes)
from lab.net.opensm import Partition
from lab.net.subnet import connect

pytestmark = [pytest.mark.icount, pytest.mark.light]

LONG = 9000
CREATE_NETIF_QP = 1 << 5


def flap(node):
    node.port.cable_out()
    node.ib0.wait_for_carrier(False)
    node.port.cable_in()


def bounce(node):
    node.ib0.down()
    node.ib0.up()


def bounce_while_the_flush_is_refused(node):
    node.hca.fail_verb("modify_qp", error=errno.EIO)
    bounce(node)


def bounce_while_the_hca_is_silent(node):
    node.hca.die(loudly=False)
    node.ib0.down(timeout=1)
    node.ib0.up()
    node.guest.watch(lambda: not node.ib0.carrier, "no carrier", 3)
    node.hca.fabric.clear_faults()


@pytest.mark.parametrize("profile, upset", [
    ("rdmavt", flap), ("rdmavt", bounce),
    pytest.param("rdmavt", bounce_while_the_flush_is_refused, marks=pytest.mark.ours_only),
    pytest.param("mlx4", bounce_while_the_flush_is_refused, marks=pytest.mark.ours_only),
    pytest.param("mlx4", bounce_while_the_hca_is_silent, marks=[
        pytest.mark.ours_only,
        pytest.mark.not_on_card("the provider waits a minute for each command of a silent card")])])
def test_the_address_and_every_buffer_survive(a, b, upset):
    address = a.ib0.address

    upset(a)

    a.ib0.wait_until_ready()
    b.ping(a.ip)
    traffic.deliver(b, a, a.ip, count=300, size=1000, interval_us=100)
    assert a.ib0.address == address and a.ib0.verbs_qp.rq_ready > 200


@pytest.mark.parametrize("profile", ["tavor"])
@pytest.mark.ours_only
def test_no_poll_meets_a_qp_that_is_being_destroyed(a, b):
    connect(a)
    traffic.Stream(a, b, b.ip, size=LONG, interval_us=10000)
    b.port.drop_cm()  # so that the sender goes on
    b.hca.slow_verb("destroy_qp", 100)

    b.ib0.down()

    assert b.hca.counters()["failed_polls"] == 0


@pytest.mark.stock_falls_short("takes a failed poll for an empty CQ")
@pytest.mark.parametrize("mode, limits", [
    ("datagram", {}), ("connected", {}), ("connected", {"max_srq_sge": 0})],
    ids=["datagram", "srq", "no_srq"])
def test_buffers_whose_completions_a_failed_poll_lost_come_back(subnet, mode, limits):
    subnet.driver.load(recv_queue_size=8)
    a, b = subnet.add_nodes("a", "b", **limits)
    a.ib0.set_mode(mode)
    address = b.ib0.address
    stream = traffic.Stream(a, b, b.ip, size=1000 if mode == "datagram" else LONG)

    # More buffers are lost than the ring has. A connection's CQ goes with its ring.
    for count in range(1, 13):
        b.hca.fail_poll((b.port.connections() or [b.ib0.verbs_qp])[0].recv_cq)
        b.guest.wait_for_value(lambda: b.hca.counters()["failed_polls"], count)
        stream.wait_for_more(3, timeout=5)

    stream.wait_for_more(20, timeout=3)
    stream.abandon()
    b.guest.wait_for(lambda: all(qp.rq_ready >= 4 for qp in b.port.qps()), "buffers")
    b.guest.wait_for_value(lambda: b.ib0.verbs_qp.rq_ready, 8, 1)
    assert b.ib0.address == address


@pytest.mark.ours_only
@pytest.mark.parametrize("mode", ["datagram", "connected"])
def test_a_send_whose_completion_a_failed_poll_lost_is_let_go(a, b, mode):
    a.ib0.set_mode(mode)
    a.pin_neighbour(b)
    # The completion of any later packet would make up for it.
    a.write("/proc/sys/net/ipv6/conf/ib0/disable_ipv6", "1")
    traffic.deliver(a, b, b.ip, count=2, size=LONG)
    address = a.ib0.address
    a.hca.fail_poll((a.port.connections() or [a.ib0.qp])[0].send_cq)

    traffic.deliver(a, b, b.ip)

    a.guest.wait_for(lambda: all(a.ib0.status()[cq].startswith("0 of")
                                 for cq in ("send_cq", "conn_cq")), "empty rings", 1)
    a.ping(b.ip, f"-s {LONG}")
    assert a.ib0.address == address


@pytest.mark.parametrize("profile", ["rdmavt"])
@pytest.mark.parametrize("code, size", [(6, 8192), (7, 10240)])
def test_an_omni_path_group_carries_traffic(subnet, code, size):
    """OpenSM knows no such MTU, so its answers are rewritten, and the joins that quote them."""
    subnet.sm.restart(Partition(mtu=4096))
    for method, mtu in (METHOD_GET_RESP, code), (METHOD_SET, 5):
        subnet.fabric.mad_rule("patch", mgmt_class=CLASS_SA, method=method,
                               attribute=ATTR_MCMEMBER_RECORD,
                               patch=Bytes(MCMEMBER_MTU, bytes([mtu]), b"\x3f"))
    a, b = subnet.add_nodes("a", "b", opa_mtu=10240)
    capture = traffic.Capture(a, wire.TIPC)
    payloads = [bytes(n % 251 for n in range(frame - 4)) for frame in (100, 4096, 4097, size)]

    a.run(f"ip link set ib0 mtu {size - 4}")
    for payload in payloads:
        a.port.inject(a.ib0.qpn, wire.frame(wire.TIPC, payload))

    assert [frame[24:] for _, frame in capture.wait_for(len(payloads))] == payloads
    a.ping(b.ip, "-M do -s 8160")
    if subnet.driver.name == "ours":  # the stock driver sends 10 KiB, though not through verbs
        traffic.transfer(a, b, b.ip, traffic.MIB // 4)
        traffic.deliver(b, a, a.ip6, size=20000)


def send_slots(node):
    """A ConnectX-5 counts blocks, of which the largest request takes eight."""
    return node.ib0.verbs_qp.sq_size // (8 if node.hca.device.startswith("mlx5_") else 1)


def ring_sizes(node):
    """The largest and the current, each as (RX, TX)"""
    numbers = re.findall(r"^[RT]X:\s+(\d+)", node.run("ethtool -g ib0").out, re.M)
    return tuple(map(int, numbers[:2])), tuple(map(int, numbers[2:]))


@pytest.mark.ours_only
@pytest.mark.parametrize("profile, limits, largest", [
    ("mlx5", {}, (8192, 4096)), ("generic", {"max_entries": 3000}, (2048, 2048))])
@pytest.mark.plain_verbs
def test_rings_are_the_largest_that_the_hca_takes(subnet, limits, largest):
    subnet.driver.load(send_queue_size=8192, recv_queue_size=2048)
    a, b = subnet.add_nodes("a", "b", **limits)
    (most_rx, most_tx), (rx, tx) = ring_sizes(a)

    assert (rx, tx) == (min(2048, largest[0]), largest[1]) and most_tx == tx
    assert (a.ib0.verbs_qp.rq_size, send_slots(a)) == (rx, tx)
    assert f"using {tx} and {rx}" in a.guest.kernel_log()
    connect(a)
    a.ping(b.ip, f"-M do -s {LONG}")
    assert most_rx == largest[0]


@pytest.mark.ours_only
@pytest.mark.parametrize("profile", ["mlx5"])
def test_the_largest_send_ring_that_ethtool_shows_can_be_set(a, b):
    (_, most), _ = ring_sizes(a)

    a.run(f"ethtool -G ib0 tx {most}")

    assert send_slots(a) == most == 4096
    a.ping(b.ip)


@pytest.mark.ours_only
@pytest.mark.parametrize("verb", ["create_cq", "create_qp", "create_srq"])
def test_a_connection_takes_a_smaller_queue_if_the_hca_refuses_one(subnet, verb):
    subnet.driver.load(send_queue_size=512, recv_queue_size=512)
    a, b = subnet.add_nodes("a", "b")
    (b if verb == "create_srq" else a).hca.fail_verb(verb)
    connect(a)

    a.ping(b.ip, f"-M do -s {LONG}")

    assert a.ib0.counters()["conn_attempts"] == 1
    assert "the HCA does not take" in a.guest.kernel_log()
    traffic.transfer(a, b, b.ip)


@pytest.mark.not_on_card("a card never hears of the flags that a QP was created with")
@pytest.mark.parametrize("profile, steered", [("mlx4", True), ("tavor", False)])
def test_the_datagram_qp_is_a_network_interfaces_where_flows_are_steered(a, steered):
    assert bool(a.ib0.qp.create_flags & CREATE_NETIF_QP) == steered


@pytest.mark.ours_only
@pytest.mark.parametrize("profile", ["rdmavt"])
def test_hfi1_is_given_datagrams_of_one_sl_at_a_time(a, b):
    """It completes those of different VLs in any order."""
    a.port.patch_sa(ATTR_PATH_RECORD, Bytes(PATH_SL, b"\x01", b"\x0f"))
    a.pin_neighbour(b)
    traffic.transfer(a, b, b.ip, traffic.MIB // 4)
    unicast, multicast = traffic.Listener(b), traffic.Listener(b)
    a.guest.wait_for(lambda: not a.ib0.verbs_qp.sq_used, "an empty ring")

    a.port.stall_sends()
    traffic.send(a, b.ip, unicast.port)
    traffic.send(a, "ff02::1", multicast.port, dev="ib0")
    assert a.ib0.verbs_qp.sq_used == 1
    a.port.stall_sends(False)

    unicast.expect(1)
    multicast.expect(1)


@pytest.mark.ours_only
@pytest.mark.parametrize("profile", ["mlx5"])
def test_a_cq_that_is_made_again_takes_no_new_interrupt(a, b):
    def vector():
        a.ping(b.ip, f"-M do -s {LONG}")
        return a.hca.cq(a.port.connections()[0].send_cq).vector

    connect(a)
    first = vector()

    bounce(a)

    assert vector() == first
