# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Send completions are moderated by default, and nobody has to wait for that."""

import pytest

from lab.load import traffic

pytestmark = [pytest.mark.icount, pytest.mark.light, pytest.mark.ours_only,
              pytest.mark.plain_verbs, pytest.mark.parametrize("profile", ["mlx4"])]

MODES = pytest.mark.parametrize("mode", ["datagram", "connected"])


def sender(a, b, mode):
    """Returns the number of the QP that sends, with byte queue limits out of the way."""
    a.ib0.set_mode(mode)
    a.pin_neighbour(b)
    a.write("/sys/class/net/ib0/queues/tx-0/byte_queue_limits/limit_min", "10000000")
    traffic.deliver(a, b, b.ip, count=2, size=9000)
    return (a.port.connections() or [a.ib0.qp])[0].qpn


@MODES
@pytest.mark.kernel("6.12")  # With sanitizers, one send takes longer than an interrupt waits.
def test_sends_share_interrupts(a, b, mode):
    cq = a.hca.cq(a.hca.qp(sender(a, b, mode)).send_cq)
    interrupts = a.port.counters()["interrupts"]

    traffic.send(a, b.ip, count=400)

    assert (cq.moderation_count, cq.moderation_us) == (4, 64)
    assert a.port.counters()["interrupts"] - interrupts < 300


@MODES
def test_short_tcp_writes_do_not_wait_for_the_completion_of_the_one_before(a, b, mode):
    qpn = sender(a, b, mode)
    b.spawn("iperf3 -s -1 --forceflush").wait_for_output("listening")
    a.spawn(f"iperf3 -c {b.ip} -N -l 100 -b 400K --forceflush").wait_for_output("connected to")
    sent = a.ib0.statistic("tx_packets")
    a.guest.wait_for(lambda: a.ib0.statistic("tx_packets") > sent + 20, "the writes to begin")

    a.port.stall_sends()

    a.guest.wait_for(lambda: a.hca.qp(qpn).sq_used >= 8, "more writes to reach the HCA", 0.15)


def test_a_small_send_buffer_does_not_wait_for_completions(a, b):
    sender(a, b, "datagram")
    a.port.stall_sends()

    traffic.Tool(a, "udp-send", to=b.ip, port=9, count=120, size=2016).wait(timeout=1)

    assert a.ib0.qp.sq_used >= 120


@MODES
def test_long_bursts_do_not_wait_out_the_delay_with_a_full_ring(a, b, mode):
    sender(a, b, mode)
    a.run("ethtool -C ib0 tx-usecs 60000")
    listener = traffic.Listener(b)

    traffic.send(a, b.ip, listener.port, 60 * 20, gso=60)

    listener.expect(60 * 20)
    assert listener.report().max_gap_ms < 50
