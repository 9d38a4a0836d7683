# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The stack's transmit watchdog, which barks only if the driver's own repair is held up."""

import pytest

from lab.load import traffic

SLOW_RESET_MS = 30000  # the watchdog needs a queue that has stood for 10 s, or at worst 20 s


def barks(node):
    return int(node.ib0.sysfs("queues/tx-0/tx_timeout"))


@pytest.mark.fault("F1")
@pytest.mark.icount
@pytest.mark.light
def test_traffic_returns_after_the_transmit_watchdog_has_fired(rig, subnet, a, b):
    rig.expected_reports = ["NETDEV WATCHDOG", "WARNING: .* dev_watchdog"]
    address = a.ib0.address
    a.pin_neighbour(b)
    streams = [traffic.Stream(a, b, b.ip, interval_us=200000),
               traffic.Stream(b, a, a.ip, interval_us=200000)]
    ring = a.ib0.verbs_qp.sq_size

    a.hca.slow_verb("modify_qp", SLOW_RESET_MS, count=1)
    a.port.stall_sends()
    a.spawn(f"traffic udp-send to={b.ip} port=9 count={2 * ring}")
    a.guest.wait_for(lambda: barks(a), "the watchdog", SLOW_RESET_MS / 1000)
    a.port.stall_sends(False)

    for stream in streams:
        stream.wait_for_more(timeout=2 * SLOW_RESET_MS / 1000)
    assert a.ib0.address == address
    if subnet.driver.name == "ours":
        # The driver's own watch counted one, and then waited behind the reset.
        assert a.ib0.counters()["tx_stalls"] == 1 + barks(a)
        a.guest.wait_for(lambda: "ib0: datagram sends work again" in a.guest.kernel_log(),
                         "the news")
