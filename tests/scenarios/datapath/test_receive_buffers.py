# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Where the link's frames leave room, buffers are reposted so that an skb fits around them."""

import pytest

from lab.load import traffic
from lab.load.traffic import Kind
from lab.net import wire
from lab.net.opensm import Partition

pytestmark = [pytest.mark.ours_only, pytest.mark.icount, pytest.mark.light(but=["mlx4"]),
              pytest.mark.parametrize("profile", ["mlx4", "generic"])]

RING = 8


def repost_every_buffer(node):
    for _ in range(2 * RING):
        node.port.inject(node.ib0.qpn, wire.frame(0x88B5, b"nobody listens"))


@pytest.fixture
def pair(subnet):
    subnet.driver.load(recv_queue_size=RING)
    nodes = subnet.add_nodes("a", "b")
    for node in nodes:
        repost_every_buffer(node)
    return nodes


def test_frames_of_every_kind_and_size_arrive_whole(pair):
    a, b = pair
    capture = traffic.Capture(a, wire.TIPC)
    groups = {Kind.HOST: None, Kind.MULTICAST: wire.mgid("224.0.0.1"),
              Kind.BROADCAST: a.ib0.broadcast_mgid}
    sent = [(kind, bytes(n % 251 for n in range(size)))
            for size in (1, 252, 253, 1900) for kind in groups]

    for kind, data in sent:
        a.port.inject(a.ib0.qpn, wire.frame(wire.TIPC, data), dgid=groups[kind])

    assert [(kind, frame[24:]) for kind, frame in capture.wait_for(len(sent))] == sent


def test_a_frame_too_long_for_that_room_arrives_whole(subnet, pair):
    """It meets the buffers that were posted before the link's MTU grew."""
    a, b = pair
    a.ping(b.ip)
    subnet.sm.restart(Partition(mtu=4096))
    for node in pair:
        node.guest.wait_for(lambda: node.ib0.mtu == 4092, "the new MTU")
        node.ib0.wait_until_ready()

    for frame in [4096, 4033, 3713, 3712] * (RING // 2):
        traffic.deliver(a, b, b.ip, size=frame - 32)
