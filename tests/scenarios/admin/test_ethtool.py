# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What ethtool can read and change."""

import pytest

from lab.load import traffic
from lab.net.subnet import connect

pytestmark = [pytest.mark.icount, pytest.mark.ours_only]


def settings(node, option):
    """The lines of an answer by their labels. Of -g's two sections, the current one wins."""
    lines = node.run(f"ethtool {option} ib0").out.splitlines()
    return {label.strip(): value.strip() for label, _, value in
            (line.partition(":") for line in lines)}


def rings(node):
    answer = settings(node, "-g")
    return int(answer["RX"]), int(answer["TX"])


@pytest.mark.light
@pytest.mark.parametrize("profile, speed", [("tavor", "10000Mb/s"), ("mlx4", "40000Mb/s")])
def test_the_speed_is_the_ports_while_there_is_a_carrier(a, speed):
    assert settings(a, "")["Speed"] == speed

    a.port.cable_out()
    a.ib0.wait_for_carrier(False)

    assert settings(a, "")["Speed"] == "Unknown!"


@pytest.mark.light
@pytest.mark.parametrize("profile", ["mlx4"])
def test_moderation_reaches_both_cqs_and_their_replacements(a):
    def moderation():
        cqs = [a.hca.cq(cqn) for cqn in (a.ib0.verbs_qp.recv_cq, a.ib0.verbs_qp.send_cq)]
        return [(cq.moderation_us, cq.moderation_count) for cq in cqs]

    a.run("ethtool -C ib0 rx-usecs 10 rx-frames 16 tx-usecs 20 tx-frames 8")
    assert moderation() == [(10, 16), (20, 8)]
    assert "up to 65535" in a.run("ethtool -C ib0 rx-usecs 65536", check=False).out

    a.run("ethtool -G ib0 rx 1024")
    assert moderation() == [(10, 16), (20, 8)]
    assert settings(a, "-c")["tx-frames"] == "8"


@pytest.mark.light
@pytest.mark.parametrize("profile", ["mlx4"])
def test_moderation_reaches_the_connections_cq_before_and_after_it_is_made(a, b):
    def moderation():
        cq = a.hca.cq(a.port.connections()[0].send_cq)
        return cq.moderation_us, cq.moderation_count

    a.run("ethtool -C ib0 tx-usecs 20 tx-frames 8")
    connect(a)
    a.ping(b.ip, "-s 3000")
    assert moderation() == (20, 8)

    a.run("ethtool -C ib0 tx-usecs 5 tx-frames 2")
    assert moderation() == (5, 2)


@pytest.mark.icount
@pytest.mark.parametrize("profile", ["mlx4"])
def test_adaptive_moderation_follows_the_load_and_gives_the_fixed_values_back(a, b):
    def moderation():
        cq = b.hca.cq(b.ib0.verbs_qp.recv_cq)
        return cq.moderation_us, cq.moderation_count

    b.run("ethtool -C ib0 rx-usecs 10 rx-frames 16 adaptive-rx on")
    assert "Adaptive RX: on" in b.run("ethtool -c ib0").out
    idle = moderation()
    assert idle[0] < 10 and idle[1] <= rings(b)[0] / 4

    sender = traffic.Tool(a, "udp-send", to=b.ip, port=traffic.Listener(b).port)
    b.guest.wait_for(lambda: moderation()[0] > idle[0], "longer waits under load", 2)
    b.ib0.down()
    sender.stop()
    b.ib0.up()
    b.run("ethtool -G ib0 rx 1024")
    b.guest.wait_for(lambda: moderation()[1] == 1024 / 4, "the new CQ to suit the new ring")

    b.run("ethtool -C ib0 adaptive-rx off")
    assert moderation() == (10, 16)


@pytest.mark.light
@pytest.mark.parametrize("profile", ["tavor"])
def test_an_hca_that_cannot_moderate_refuses_to_adapt(a):
    assert "cannot moderate" in a.run("ethtool -C ib0 adaptive-rx on", check=False).out
    assert "Adaptive RX: off" in a.run("ethtool -c ib0").out


@pytest.mark.light
@pytest.mark.parametrize("profile", ["tavor"])
def test_an_hca_that_cannot_moderate_takes_only_the_receive_settings(a):
    a.run("ethtool -C ib0 rx-usecs 10")

    assert "cannot moderate" in a.run("ethtool -C ib0 tx-usecs 10", check=False).out
    assert [settings(a, "-c")[name] for name in ("rx-usecs", "tx-usecs")] == ["10", "0"]


@pytest.mark.light(but=["datagram"])
@pytest.mark.parametrize("mode", ["datagram", "connected"])
@pytest.mark.plain_verbs
def test_rings_change_under_traffic(subnet, a, b, mode):
    a.ib0.set_mode(mode)
    streams = [traffic.Stream(a, b, b.ip, interval_us=50000),
               traffic.Stream(b, a, a.ip, interval_us=50000)]
    address = a.ib0.address

    a.run("ethtool -G ib0 rx 30")
    assert rings(a) == (32, 128)
    a.guest.wait_for(lambda: 16 < a.ib0.verbs_qp.rq_ready <= 32, "the smaller ring to fill", 1)
    a.run("ethtool -G ib0 rx 256")
    # rdmavt would run past the end of a ring that had shrunk under its QP.
    assert (a.ib0.address == address) == (subnet.profile != "rdmavt")
    assert a.ib0.carrier

    a.run("ethtool -G ib0 rx 512 tx 256")
    assert rings(a) == (512, 256) and a.ib0.address != address
    # Sooner than the neighbour's entry could go stale by itself
    for stream in streams:
        stream.wait_for_more(20, timeout=5)
    # A real provider adds spare entries, and tavor is told no sizes.
    assert subnet.card or (a.ib0.verbs_qp.sq_size, a.ib0.verbs_qp.rq_size) == (256, 512)
    a.guest.wait_for(lambda: a.ib0.verbs_qp.rq_ready > 256, "the larger ring to fill", 1)


@pytest.mark.light
@pytest.mark.parametrize("verb", ["create_cq", "create_qp"])
@pytest.mark.plain_verbs
def test_rings_that_cannot_be_made_leave_the_old_ones(a, b, verb):
    stream = traffic.Stream(a, b, b.ip, interval_us=50000)
    address = a.ib0.address
    assert rings(a) == (256, 128)  # and the first question makes the driver try the largest
    a.hca.fail_verb(verb)

    assert "keeping the old" in a.run("ethtool -G ib0 tx 1024", check=False).out
    assert "The least is" in a.run("ethtool -G ib0 tx 64", check=False).out

    stream.wait_for_more()
    assert (stream.stop(), rings(a), a.ib0.address) == (0, (256, 128), address)


@pytest.mark.light
def test_rings_set_while_down_apply_when_up(a, b):
    a.ib0.down()
    a.run("ethtool -G ib0 rx 8")
    a.ib0.up()

    b.ping(a.ip)

    assert 0 < a.ib0.verbs_qp.rq_ready <= 8


@pytest.mark.light
def test_the_message_level_logs_one_interface(a, b):
    a.run("ethtool -s ib0 msglvl link on")

    a.ping(b.ip)

    assert f"path to {b.port.gid} found" in a.guest.kernel_log()
    assert f"path to {a.port.gid} found" not in a.guest.kernel_log()


@pytest.mark.light
@pytest.mark.plain_verbs
def test_the_message_level_keeps_warnings_to_the_journal(a):
    a.run("ethtool -s ib0 msglvl drv off")

    a.hca.raise_qp_event(a.ib0.qpn)

    a.guest.wait_for(lambda: "resetting it" in a.ib0.journal(), "the warning")
    assert "resetting it" not in a.guest.kernel_log()


@pytest.mark.light
def test_segmentation_can_be_left_to_the_stack(a, b):
    a.run("ethtool -K ib0 tso off tx-udp-segmentation off")

    traffic.transfer(a, b, b.ip)

    features = settings(a, "-k")
    assert features["tcp-segmentation-offload"] == features["tx-udp-segmentation"] == "off"
