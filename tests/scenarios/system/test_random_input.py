# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Seeded random input goes through the driver's parsers under KASAN, and harms nothing."""

import random

import pytest

from lab.load import traffic
from lab.net import fabric, wire
from lab.net.fabric import Bytes, Cm, Event
from lab.net.subnet import connect

pytestmark = [pytest.mark.icount, pytest.mark.ours_only, pytest.mark.kernel("debug"),
              pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.exhaustive)])]

MCMEMBER_LENGTH, PATH_LENGTH, MGID_LENGTH = 52, 56, 16


@pytest.fixture
def nodes(subnet):
    subnet.driver.load(recv_queue_size=16)
    return dict(zip("ab", subnet.add_nodes("a", "b")))


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.randrange(4)):
        data[rng.randrange(len(data))] = rng.choice([0, 1, 0xFF, rng.randrange(256)])
    return bytes(data[:rng.choice([len(data), rng.randrange(len(data))])]
                 + rng.randbytes(rng.choice([0, 0, 7, 300])))


def test_frames(a, b, seed):
    rng = random.Random(seed)
    sender = b.ib0.address
    arp = bytes.fromhex("0020080014040002") + sender + bytes([192, 0, 2, 9]) + bytes(24)
    solicitation = (bytes.fromhex("6000000000303aff") + bytes(32) + bytes([135]) + bytes(23)
                    + bytes([1, 3, 0, 0]) + sender)
    samples = [wire.frame(wire.ARP, arp), wire.frame(wire.IPV6, solicitation), rng.randbytes(60)]
    a.ping(b.ip)
    qp, before = a.ib0.qp, a.ib0.counters()

    for _ in range(600):
        a.port.inject(qp.qpn, damaged(rng, rng.choice(samples)), slid=rng.randrange(1, 0xC000),
                      qkey=qp.qkey, pkey=qp.pkey, dgid=rng.choice([None, a.port.gid]))

    def accounted():
        now = a.ib0.counters()
        return sum(now[name] - before[name] for name in ("rx_packets", "rx_drop_malformed"))

    a.guest.wait_for(lambda: accounted() >= 600, "each frame to be delivered or counted")
    assert a.ib0.counters()["path_queries"] < 20
    a.ping(b.ip)


def test_private_data(subnet, a, b, seed):
    rng = random.Random(seed)
    a.pin_neighbour(b)
    traffic.Stream(a, b, b.ip, interval_us=50000)

    for _ in range(30):
        message, offset = rng.choice([(Cm.REQ, fabric.REQ_PRIVATE_DATA),
                                      (Cm.REP, fabric.REP_PRIVATE_DATA)])
        words = [rng.choice([0, 1, 4, 5, 2047, 0xFFFFFF, 0xFFFFFFFF, rng.getrandbits(32)])
                 for _ in range(2)]
        data = b"".join(word.to_bytes(4, "big") for word in words)
        with subnet.fabric.patch_cm(message, offset, data, count=1) as patch:
            connect(a)
            a.guest.wait_for(lambda: patch.hits, "the message")
            a.guest.sleep(0.1)
        a.ib0.set_mode("datagram")
        a.guest.wait_for(lambda: not a.port.connections(), "the connection to go")

    assert a.ib0.counters()["conn_malformed"] and b.ib0.counters()["conn_malformed"]
    connect(a)
    a.ping(b.ip, "-M do -s 9000")


def test_sa_replies(a, b, seed):
    rng = random.Random(seed)
    stream = traffic.Stream(a, b, b.ip, interval_us=100000)

    for _ in range(40):
        attribute, length = rng.choice([(fabric.ATTR_MCMEMBER_RECORD, MCMEMBER_LENGTH),
                                        (fabric.ATTR_PATH_RECORD, PATH_LENGTH)])
        # Mostly the parameters, which follow the GIDs
        start = rng.choice([rng.randrange(length - 4), rng.randrange(32, length - 4)])
        noise = rng.choice([bytes(4), b"\xff" * 4, rng.randbytes(4)])
        # ib_core corrupts its own table if the SA gives two groups the same MGID.
        renames = attribute == fabric.ATTR_MCMEMBER_RECORD and start < MGID_LENGTH
        with a.port.patch_sa(attribute, Bytes(fabric.SA_RECORD + start, noise),
                             count=1 if renames else fabric.FOREVER):
            a.port.raise_event(Event.CLIENT_REREGISTER)
            a.guest.sleep(0.3)

    counters = a.ib0.counters()
    assert counters["join_failures"] and counters["paths_found"] > 10
    a.port.raise_event(Event.CLIENT_REREGISTER)
    a.ib0.wait_until_ready()
    stream.wait_for_more(timeout=60)
