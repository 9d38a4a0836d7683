# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Down, unload and HCA removal need nothing from the fabric. The guards look for leaks."""

import pytest

from lab.load import traffic
from lab.net import fabric, wire
from lab.net.fabric import Event

GROUP = "239.1.2.3"
PROMPT = 1.0  # seconds under icount, where they do not depend on the host; an SA timeout is 3


def down(subnet, node):
    node.ib0.down()


def unload(subnet, node):
    subnet.driver.unload()


def load(a, b):
    traffic.Stream(a, b, GROUP, join=True)
    transfers = [traffic.Transfer(a, b, b.ip), traffic.Transfer(b, a, a.ip6)]
    for transfer in transfers:
        transfer.wait_for_more()
    return transfers


def test_down_and_up_under_traffic_leave_the_streams_intact(a, b):
    transfer = traffic.Transfer(a, b, b.ip)

    for node in (a, b):
        transfer.wait_for_more()
        node.ib0.down()
        assert node.ib0.attached() == set()
        node.ib0.up()

    transfer.wait_for_more()
    transfer.finish()


@pytest.mark.light(but=["tavor"])
@pytest.mark.parametrize("profile", ["tavor", "mlx4"])
def test_the_driver_unloads_under_traffic_and_loads_again(subnet, a, b):
    load(a, b)

    subnet.driver.unload()

    assert a.listdir("/sys/class/net") == ["lo"]
    assert subnet.fabric.objects() == {}
    a.guest.kill_processes()
    subnet.driver.load()
    subnet.configure(a, b)
    a.ping(b.ip)


def test_an_hca_is_removed_under_traffic_with_a_join_unanswered(a, b, c):
    load(a, b)
    joins = a.port.mad_rule("drop", mgmt_class=fabric.CLASS_SA, method=fabric.METHOD_SET)
    traffic.Listener(a, "239.1.2.4")
    a.guest.wait_for(lambda: joins.hits, "the join to be lost")

    a.hca.remove()

    assert a.listdir("/sys/class/net") == ["lo"]
    b.ping(c.ip)


@pytest.mark.light
@pytest.mark.parametrize("action", [down, unload])
def test_no_membership_is_left_after(subnet, a, action):
    traffic.send(a, GROUP)
    a.guest.wait_for(lambda: wire.mgid(GROUP) in subnet.sm.memberships(a.port), "the join")

    action(subnet, a)

    a.guest.wait_for(lambda: not subnet.sm.memberships(a.port), "the SA to see every leave")


def assert_prompt(action, subnet, node):
    __tracebackhide__ = True
    started = node.guest.now()
    action(subnet, node)
    assert node.guest.now() - started < PROMPT


@pytest.mark.light(but=["unload"])
@pytest.mark.icount
@pytest.mark.stock_falls_short("waits for its joins to time out")
@pytest.mark.parametrize("action", [down, unload])
def test_a_silent_sa_does_not_delay(subnet, a, b, action):
    a.pin_neighbour(b)
    silence = subnet.fabric.silence_sa()
    a.port.raise_event(Event.CLIENT_REREGISTER)
    traffic.Listener(a, GROUP)
    traffic.send(a, f"{b.ip},239.1.2.4", count=3)
    a.guest.wait_for(lambda: silence.hits, "requests to go unanswered")

    assert_prompt(action, subnet, a)


@pytest.mark.light(but=["unload-tavor"])
@pytest.mark.icount
@pytest.mark.stock_falls_short("waits five seconds for its sends")
@pytest.mark.parametrize("profile", ["tavor"])
@pytest.mark.parametrize("action", [down, unload])
def test_sends_that_never_complete_do_not_delay(subnet, a, b, action):
    a.ping(b.ip)
    a.port.stall_sends()
    traffic.send(a, b.ip, count=10)
    assert a.ib0.verbs_qp.sq_used

    assert_prompt(action, subnet, a)


@pytest.mark.icount
def test_answers_that_come_after_an_unload_find_nothing_to_do(subnet, a, b):
    a.pin_neighbour(b)

    with a.port.delay_sa(60000) as held:
        traffic.send(a, f"{b.ip},{GROUP}")
        a.guest.wait_for(lambda: held.hits >= 2, "the answers to be held")
        subnet.driver.unload()

    a.guest.watch(lambda: not subnet.fabric.objects(), "nothing is allocated", 5)


@pytest.mark.light
@pytest.mark.icount
@pytest.mark.ours_only
def test_down_waits_for_only_one_detach_that_times_out(subnet, a):
    traffic.Listener(a, "239.2.0.1", spread=20)
    a.guest.wait_for(lambda: len(a.ib0.attached()) > 20, "the groups")
    a.hca.slow_verb("detach_mcast", 40000)
    a.hca.fail_verb("detach_mcast", fabric.FOREVER)

    a.ib0.down(timeout=60)

    subnet.fabric.clear_faults()
    a.ib0.up()
    a.ib0.wait_until_ready()
