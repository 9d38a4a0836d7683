# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What monitoring reads: the link's state, the gauges, drop reasons, and the alerts over them."""

import re

import pytest

from lab import host, prometheus
from lab.load import traffic
from lab.net import wire
from lab.net.fabric import ATTR_MCMEMBER_RECORD, CLASS_SA, FOREVER, Status
from lab.net.interface import Interface
from lab.net.subnet import connect, ip

pytestmark = [pytest.mark.ours_only, pytest.mark.light]

TRACING = "/sys/kernel/debug/tracing"
LONG = 9000


def wait_for_state(interface, word):
    """The file and the gauge agree with the manual."""
    __tracebackhide__ = True
    manual = (host.CHECKOUT / "Documentation/monitoring.md").read_text()
    number, = re.findall(rf"^\| `{word}` \| (\d+) ", manual, re.M)
    interface.guest.wait_for_value(
        lambda: (interface.sysfs("link_state"), interface.counters()["link_state"]),
        (word, int(number)), 30)


def gauges(node, *names):
    counters = node.ib0.counters()
    return [counters[name] for name in names]


def break_connections(a, b):
    connect(a)
    a.port.fail_rc_send(FOREVER, Status.REM_ACCESS_ERR)
    traffic.Stream(a, b, b.ip, interval_us=200000)


@pytest.mark.plain_verbs
@pytest.mark.icount
def test_one_word_says_why_there_is_no_carrier(subnet, a):
    wait_for_state(a.ib0, "ok")
    a.port.cable_out()
    wait_for_state(a.ib0, "port-down")
    subnet.sm.stop()
    a.port.cable_in()
    wait_for_state(a.ib0, "no-sm")
    with a.port.silence_sa():
        subnet.sm.start()
        wait_for_state(a.ib0, "no-sa")
        refusal = a.port.refuse_joins()
    wait_for_state(a.ib0, "join-refused")
    refusal.remove()
    wait_for_state(a.ib0, "ok")

    a.hca.fail_verb("modify_qp", FOREVER)
    a.hca.raise_qp_event(a.ib0.qpn)
    wait_for_state(a.ib0, "no-qp")
    subnet.fabric.clear_faults()
    a.ib0.down()
    wait_for_state(a.ib0, "down")
    ip(a, f"link set ib0 address {(a.ib0.address[:12] + bytes(range(1, 9))).hex(':')}",
       "link set ib0 up")
    wait_for_state(a.ib0, "no-guid")


@pytest.mark.icount
def test_joins_that_get_no_answer_are_not_blamed_on_the_card(a):
    a.ib0.down()
    a.port.mad_rule("drop", mgmt_class=CLASS_SA, attribute=ATTR_MCMEMBER_RECORD)

    a.ib0.set_up(True)

    a.guest.wait_for_value(lambda: a.ib0.sysfs("link_state"), "no-sa", 120)


@pytest.mark.not_on_card("a card's firmware cannot be slow at one verb")
@pytest.mark.icount
def test_the_word_does_not_wait_for_a_slow_hca(a):
    a.hca.slow_verb("modify_qp", 20000, 1)

    a.port.cable_out()

    a.ib0.wait_for_carrier(False)
    assert (a.ib0.sysfs("link_state"), *gauges(a, "sa_answers")) == ("port-down", 0)


@pytest.mark.not_on_card("a card's firmware cannot be slow at one verb")
@pytest.mark.icount
def test_an_interface_that_a_slow_hca_holds_up_is_not_called_down(a):
    """No alert fires for "down", which is the administrator's own choice."""
    a.ib0.down()
    a.hca.slow_verb("modify_qp", 20000, 1)

    a.ib0.set_up(True)

    assert a.ib0.sysfs("link_state") == "no-qp"
    wait_for_state(a.ib0, "ok")


@pytest.mark.not_on_card("a card's firmware cannot be slow at one verb")
@pytest.mark.icount
def test_an_interface_brought_up_without_a_cable_does_not_claim_an_sa(a):
    a.port.cable_out()
    wait_for_state(a.ib0, "port-down")
    a.ib0.down()
    a.hca.slow_verb("query_port", 20000, 1)

    a.ib0.set_up(True)

    assert (a.ib0.sysfs("link_state"), *gauges(a, "sa_answers")) == ("port-down", 0)
    a.port.cable_in()
    wait_for_state(a.ib0, "ok")


@pytest.mark.not_on_card("the provider resets a card that has died, and the interface goes")
@pytest.mark.icount
def test_children_of_both_kinds_have_the_file(a):
    a.write("/sys/class/net/ib0/create_child", "0x8001")
    ip(a, "link add link ib0 name child type ipoib pkey 0x8002")

    for child in (Interface(a, name, a.port) for name in ("ib0.8001", "child")):
        wait_for_state(child, "down")
        child.up()
        wait_for_state(child, "no-pkey")
    a.hca.die()
    wait_for_state(child, "hca-failed")


@pytest.mark.icount
def test_the_gauges_rise_and_fall(a, b, c):
    names = "peers", "outgoing_connections", "accepted_connections", "peers_on_fallback"
    assert gauges(a, *names) == [0, 0, 0, 0]
    assert gauges(a, "groups")[0] >= len(a.ib0.wanted())
    connect(a, c)
    c.ping(a.ip, f"-s {LONG}")
    assert gauges(a, *names) == [1, 1, 1, 0]

    break_connections(a, b)
    a.guest.wait_for_value(lambda: gauges(a, "peers", "peers_on_fallback"), [2, 1])

    a.ib0.down()
    assert gauges(a, *names, "sa_answers") == [0] * 5


@pytest.mark.icount
def test_a_peer_whose_connection_works_again_is_no_longer_on_fallback(a, b):
    break_connections(a, b)
    a.guest.wait_for_value(lambda: gauges(a, "peers_on_fallback"), [1])

    a.port.fail_rc_send(0)

    a.guest.wait_for_value(lambda: gauges(a, "peers_on_fallback"), [0], 120)
    a.port.fail_rc_send(FOREVER, Status.REM_ACCESS_ERR)
    a.guest.wait_for_value(lambda: gauges(a, "peers_on_fallback"), [1])


@pytest.mark.plain_verbs
@pytest.mark.icount
@pytest.mark.parametrize("parent_up", [True, False], ids=["parent_up", "parent_down"])
def test_reading_only_a_childs_gauges_finds_a_dead_sm_and_its_return(a, parent_up):
    a.ib0.set_up(parent_up)
    ip(a, "link add link ib0 name child type ipoib", "link set child up")
    child = Interface(a, "child", a.port)
    child.wait_for_carrier()
    a.guest.sleep(10)

    with a.port.silence_sa():
        a.guest.wait_for_value(lambda: child.counters()["sa_answers"], 0, 40)
    a.guest.wait_for_value(lambda: child.counters()["sa_answers"], 1, 40)


@pytest.mark.icount
def test_reading_the_gauges_finds_a_dead_sm_but_seldom_asks(subnet, a):
    ip(a, "link add link ib0 name child type ipoib", "link set child up")
    child = Interface(a, "child", a.port)
    child.wait_for_carrier()
    a.guest.sleep(5)
    before = a.port.counters()["sa_other"]

    # Idle send-only groups also ask whether the SA is there, but only after 88 s.
    end = a.guest.now() + 80
    while a.guest.now() < end:
        assert gauges(a, "sa_answers") == [child.counters()["sa_answers"]] == [1]
        a.guest.sleep(1)
    assert 2 <= a.port.counters()["sa_other"] - before <= 4

    with a.port.silence_sa():
        a.guest.wait_for_value(lambda: gauges(a, "sa_answers", "link_state"), [0, 0], 40)
    a.guest.wait_for_value(lambda: gauges(a, "sa_answers"), [1], 40)


@pytest.mark.icount
def test_drops_carry_the_kernels_reasons(a, b):
    a.guest.write(f"{TRACING}/trace", "")
    a.guest.write(f"{TRACING}/events/skb/kfree_skb/enable", "1")
    connect(a)
    a.pin_neighbour(b, flags=0)

    traffic.send_frame(a, b"data", to=b.ib0.address, type=0x88CC)
    traffic.send_frame(a, b"data", to=wire.link_address(1, b.port.gid))
    traffic.send_frame(a, b"data", to=wire.link_address(0x48, "fe80::bad"))
    traffic.send_frame(a, bytes(LONG), to=b"\0" + b.ib0.address[1:])
    a.guest.wait_for(lambda: a.ib0.tx_drops() == 4, "the drops")

    a.guest.write(f"{TRACING}/events/skb/kfree_skb/enable", "0")
    reasons = set(re.findall(r"reason: (\w+)", a.guest.read(f"{TRACING}/trace")))
    assert reasons >= {"UNHANDLED_PROTO", "DEV_HDR", "NEIGH_FAILED", "PKT_TOO_BIG"}


@pytest.mark.kernel("6.12")
@pytest.mark.kernel_config("SECURITY_LOCKDOWN_LSM")
@pytest.mark.icount
def test_the_status_and_the_journal_can_be_read_under_lockdown(rig, a):
    a.guest.run("mount -t securityfs securityfs /sys/kernel/security; "
                "echo confidentiality >/sys/kernel/security/lockdown")
    try:
        with pytest.raises(PermissionError):
            a.port.cable_out()  # which writes to debugfs

        assert a.ib0.status()["carrier"] == "yes" and "carrier on" in a.ib0.journal()
    finally:
        rig.guest.machine.kill()  # nothing lifts a lockdown


@pytest.mark.kernel("6.12")
@pytest.mark.admin_tools
def test_node_exporter_feeds_each_fault_to_its_own_alert(subnet, a, b):
    def alerts_after(gauge, value):
        a.guest.wait_for_value(lambda: gauges(a, gauge), [value], 60)
        metrics = a.run("wget -qO- http://127.0.0.1:9100/metrics").out
        assert 'node_ethtool_link_state{device="ib0"}' in metrics
        return prometheus.firing(metrics)

    a.spawn("prometheus-node-exporter --collector.disable-defaults --collector.ethtool "
            "--web.listen-address=127.0.0.1:9100").wait_for_output("Listening on")
    a.ping(b.ip)
    assert alerts_after("link_state", 0) == set()

    a.port.cable_out()
    assert alerts_after("link_state", 3) == {"IPoIBPortDown"}
    a.port.cable_in()
    a.ib0.wait_until_ready()

    subnet.sm.stop()
    assert alerts_after("sa_answers", 0) == {"IPoIBNoSubnetManager"}
    subnet.sm.start()
    assert alerts_after("sa_answers", 1) == set()

    break_connections(a, b)
    assert alerts_after("peers_on_fallback", 1) == {"IPoIBPeerFailing"}
