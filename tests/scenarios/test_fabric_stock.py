# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The fabric carries the kernel's own IPoIB driver, which knows nothing of it."""

import pytest

from lab import traffic
from lab.fabric import PROFILES

pytestmark = pytest.mark.driver("stock")


@pytest.mark.parametrize("profile", PROFILES)
def test_datagram_mode(a, b):
    a.ping(b.ip, "-s 8000")
    traffic.transfer(a, b, b.ip)
    traffic.transfer(b, a, a.ip6)


@pytest.mark.parametrize("limits", [{}, {"max_srq_sge": 0}])
def test_connected_mode(subnet, limits):
    a, b = subnet.add_nodes("a", "b", **limits)
    for node in a, b:
        node.write("/sys/class/net/ib0/mode", "connected\n")
    a.ping(b.ip, "-s 60000 -Mdo")
    traffic.transfer(a, b, b.ip)
    traffic.transfer(b, a, a.ip6)
    assert a.port.counters()["rc_sends"]
