# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The habits in which real providers differ, as the fabric's profiles have them."""

import errno

import pytest

from lab import traffic, wire
from lab.fabric import (ATTR_MCMEMBER_RECORD, CLASS_SA, FOREVER, MCMEMBER_MTU, METHOD_GET_RESP,
                        METHOD_SET, Bytes)
from lab.interface import interfaces
from lab.subnet import connect

pytestmark = [pytest.mark.icount, pytest.mark.light]

LONG = 9000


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
    pytest.param("mlx4", bounce_while_the_hca_is_silent, marks=pytest.mark.ours_only)])
def test_the_address_and_every_buffer_survive(a, b, upset):
    address = a.ib0.address

    upset(a)

    a.ib0.wait_until_ready()
    b.ping(a.ip)
    traffic.deliver(b, a, a.ip, count=300, size=1000, interval_us=100)
    assert a.ib0.address == address and a.ib0.qp.rq_ready > 200
