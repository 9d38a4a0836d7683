# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Any allocation and any verb may fail, once or for a while. The driver ends up working."""

import contextlib
import errno
import itertools

import pytest

from lab import guards
from lab.load import allocations, traffic
from lab.load.allocations import Allocations
from lab.net.cards import LEAKY
from lab.net.fabric import FOREVER
from lab.net.interface import interfaces
from lab.net.subnet import connect

pytestmark = [pytest.mark.icount, pytest.mark.ours_only]
on_debug = pytest.mark.kernel("debug")

LONG = 9000
GROUP = "239.1.2.3"


@pytest.fixture
def nodes(subnet):
    subnet.driver.load(recv_queue_size=4)
    a, b = subnet.add_nodes("a", "b")
    connect(a, b)
    return {"a": a, "b": b}


def insist(guest, action, what):
    """A command may fail with the allocation or verb. Repeating it must then succeed."""
    def succeeds():
        with contextlib.suppress(OSError):
            action()
            return True

    guest.wait_for(succeeds, what, 5)


def bounce(a, b):
    """Makes the rings, groups, paths and a connection each way anew."""
    a.ib0.set_up(False)
    insist(a.guest, lambda: a.ib0.set_up(True), "the interface to open")
    a.ib0.wait_until_ready()
    a.ping(b.ip, "-s 3000")


def make_a_child(a, b):
    insist(a.guest, lambda: a.write("/sys/class/net/ib0/create_child", "0x8001"), "a child")
    a.write("/sys/class/net/ib0/delete_child", "0x8001")


def lose_a_cq(a, b):
    qpn = a.ib0.qpn
    a.hca.fail_cq(a.ib0.verbs_qp.send_cq)
    a.guest.wait_for(lambda: a.ib0.qpn != qpn, "a new QP")
    a.ib0.wait_until_ready()


def fail_a_send(a, b):
    a.port.fail_send()
    b.run("ip neigh flush dev ib0")
    b.ping(a.ip)


@on_debug
@pytest.mark.fault("F6c")
@pytest.mark.not_on_card("it would go through all of the provider's own allocations too")
@pytest.mark.parametrize("kind", allocations.KINDS)
@pytest.mark.parametrize("job", [
    make_a_child, pytest.param(bounce, marks=pytest.mark.exhaustive),
    pytest.param(lose_a_cq, marks=pytest.mark.exhaustive)])
def test_each_allocation_fails_in_turn_when_we(a, b, job, kind):
    with Allocations(a.guest, kind) as memory:
        for nth in itertools.count(1):
            memory.fail_nth(nth)
            job(a, b)
            if not memory.failures:
                break
        a.guest.wait_for(lambda: bounce(a, b) or memory.failures, "the last one to strike", 600)

    assert nth > 1
    bounce(a, b)


@on_debug
@pytest.mark.fault("F6")
@pytest.mark.parametrize("percent", [pytest.param(30, marks=pytest.mark.exhaustive), 100])
@pytest.mark.plain_verbs
@pytest.mark.not_on_card("the provider itself leaks when an allocation fails", only=LEAKY)
def test_traffic_returns_after_a_spell_without_memory(rig, a, b, percent):
    rig.expected_reports += allocations.REPORTS
    streams = [traffic.Stream(a, b, b.ip, size=3000, interval_us=200000),
               traffic.Stream(b, a, GROUP, join=True, size=1000, interval_us=200000)]

    with Allocations(a.guest, "failslab") as slab, Allocations(a.guest, "fail_page_alloc") as pages:
        slab.fail(percent)
        pages.fail(percent)
        a.guest.sleep(3)
        a.hca.raise_qp_event(a.ib0.qpn)
        a.port.fail_rc_send()
        traffic.Listener(a, "239.1.2.4")
        traffic.send(a, "239.1.2.5")
        a.guest.sleep(3)
        assert slab.failures

    a.ib0.wait_until_ready()
    for stream in streams:
        stream.wait_for_more(5, timeout=60)
    a.guest.wait_for(lambda: a.ib0.verbs_qp.rq_ready >= 3, "the ring to be refilled")


@on_debug
@pytest.mark.fault("F6a")
@pytest.mark.parametrize("mode", ["datagram", "connected"])
def test_receiving_needs_no_contiguous_pages(subnet, mode):
    subnet.driver.load(recv_queue_size=32)
    a, b = subnet.add_nodes("a", "b")
    for node in a, b:
        node.ib0.set_mode(mode)

    with Allocations(a.guest, "fail_page_alloc") as pages:
        # Connecting takes slab objects of 4 KiB, and KASAN needs two pages for each of those.
        pages.fail(100, min_order=2)
        traffic.transfer(a, b, b.ip, traffic.MIB // 16)
        pages.fail(100, min_order=1)
        traffic.transfer(a, b, b.ip, traffic.MIB // 2)

    counters = b.ib0.counters()
    assert counters["rx_dropped"] == counters["rx_refill_failures"] == 0
    assert counters["conn_accepted"] == (mode == "connected")


@on_debug
@pytest.mark.fault("F6")
@pytest.mark.plain_verbs
def test_a_ring_that_gets_only_some_of_its_pages_posts_those(subnet):
    subnet.driver.load(recv_queue_size=256)
    a, = subnet.add_nodes("a")

    def slots():
        """Older cards know nothing of a QP that is in reset."""
        return sum(qp.rq_ready for qp in a.hca.qps() if qp.qpn == a.ib0.qpn)

    # The HCA's driver takes pages first, and not always as many, so the search goes both ways.
    allowed = 0
    with Allocations(a.guest, "fail_page_alloc") as pages:
        for _ in range(100):
            a.ib0.set_up(False)
            pages.fail(100, space=allowed)
            with contextlib.suppress(OSError):
                a.ib0.set_up(True)
            a.guest.sleep(0.1)
            if 0 < (posted := slots()) < 256:
                break
            allowed = max(allowed - 1, 0) if posted else allowed + 1

    assert 0 < posted < 256
    a.guest.wait_for(lambda: slots() > 200, "the ring to be refilled")


VERBS = {
    "query_pkey": bounce, "create_ah": bounce, "create_qp": bounce, "create_srq": bounce,
    "modify_qp": bounce, "attach_mcast": bounce, "detach_mcast": bounce, "destroy_qp": bounce,
    "query_port": bounce, "query_qp": fail_a_send, "alloc_pd": make_a_child,
    "create_cq": lose_a_cq,
}


@pytest.mark.light(but=["create_qp-1"])
@pytest.mark.parametrize("count", [1, pytest.param(4, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("verb", [
    pytest.param(verb, marks=[pytest.mark.plain_verbs] * (verb == "query_qp")) for verb in VERBS])
def test_each_call_of_a_verb_fails_in_turn(subnet, a, b, verb, count):
    bounce(a, b)
    for skip in itertools.count():
        before = a.hca.counters()["verb_faults"]
        a.hca.fail_verb(verb, count, skip=skip, error=errno.EIO)
        VERBS[verb](a, b)
        if a.hca.counters()["verb_faults"] == before:
            break

    subnet.fabric.clear_faults()
    assert skip > 0
    a.ping(b.ip)


@pytest.mark.light(but=["create_cq"])
@pytest.mark.parametrize("verb", ["query_port", "alloc_pd", "create_cq", "create_qp"])
def test_a_port_gets_its_interface_once_the_hca_stops_refusing(subnet, verb):
    hca = subnet.add_hca("late")
    hca.fail_verb(verb, FOREVER)
    subnet.driver.load()
    subnet.guest.watch(lambda: not interfaces(subnet.guest, hca.port()), "no interface", 3)

    subnet.fabric.clear_faults()

    subnet.guest.wait_for(lambda: "has an interface now" in subnet.guest.kernel_log(), "the news")
    interface, = interfaces(subnet.guest, hca.port())
    # An older card does not know a QP that is in RESET.
    assert [qp.state for qp in hca.qps() if qp.qpn == interface.qpn] == (
        [] if subnet.card and subnet.profile != "mlx5" else ["RESET"])
    assert subnet.guest.kernel_log().count("cannot make an interface") == 1


@on_debug
@pytest.mark.exhaustive
@pytest.mark.boot_args("lab.disposable")  # a guest of its own, since the module must stay in it
def test_connections_go_on_beside_qps_that_the_hca_will_not_destroy(subnet, a, b):
    with contextlib.closing(a.guest):
        a.ping(b.ip, f"-s {LONG}")
        a.port.stall_sends()
        traffic.send(a, b.ip, count=20)
        kept = [qp.qpn for qp in a.port.connections()]

        a.hca.fail_verb("destroy_qp", FOREVER)
        a.ib0.down(timeout=2)
        subnet.fabric.clear_faults()
        assert a.ib0.counters()["tx_failed"] >= 20
        assert a.guest.run("rmmod ib_ipoib", check=False).rc
        a.guest.sleep(1)  # for the peer that owned one of them to be freed
        for qpn in kept:
            a.hca.raise_qp_event(qpn)
        bounce(a, b)

        log = a.guest.kernel_log()
        assert len(kept) == log.count("will not destroy a connection's QP") == 2
        a.guest.wait_for(lambda: a.ib0.status()["conn_cq"].startswith("0 of"), "every credit")
        assert not guards.kernel_reports(log)


@pytest.mark.light
@pytest.mark.exhaustive
@pytest.mark.boot_args("lab.disposable")
@pytest.mark.not_on_card("a card's firmware cannot be made to refuse that")
@pytest.mark.parametrize("verb, what", [("destroy_cq", "a completion queue"),
                                        ("destroy_srq", "the shared receive queue")])
def test_the_log_names_the_queue_that_keeps_the_module_loaded(subnet, a, b, verb, what):
    """mlx5 refuses both once it has leaked a QP, whose destruction it reports as a success."""
    with contextlib.closing(a.guest):
        a.ping(b.ip, f"-s {LONG}")
        a.hca.fail_verb(verb, FOREVER, error=errno.EINVAL)

        bounce(a, b)

        assert "in use" in a.guest.run("rmmod ib_ipoib", check=False).out
        log = a.guest.kernel_log()
        assert f"ib0: the HCA will not destroy {what} (" in log
        assert not guards.kernel_reports(log)


@pytest.mark.light
@pytest.mark.exhaustive
@pytest.mark.boot_args("lab.disposable")
@pytest.mark.not_on_card("a card's firmware cannot be made to refuse that")
def test_a_warning_that_the_rate_limit_holds_back_outlives_its_interface(subnet, a):
    with contextlib.closing(a.guest):
        a.write("/sys/class/net/ib0/create_child", "0x8001")
        a.hca.fail_verb("destroy_cq", FOREVER, error=errno.EINVAL)

        a.run("for mode in $(yes 'connected datagram' | head -12); do "
              "echo $mode >/sys/class/net/ib0.8001/mode; done; ip link delete ib0.8001")

        assert "ib0.8001: the HCA will not destroy a completion queue" in a.guest.kernel_log()


def cq_numbers(hca):
    return {int(record["cqn"]) for record in hca.records("cqs")}


@on_debug
@pytest.mark.exhaustive
@pytest.mark.boot_args("lab.disposable")
@pytest.mark.not_on_card("a card's firmware cannot be made to refuse that")
@pytest.mark.parametrize("verb", ["destroy_cq", "destroy_qp"])
def test_what_the_hca_keeps_of_an_interface_that_could_not_be_made_is_harmless(subnet, a, verb):
    """Such an interface is freed by the kernel, and so cannot be left to the HCA."""
    with contextlib.closing(a.guest):
        before = cq_numbers(a.hca)
        a.hca.fail_verb(verb, FOREVER, error=errno.EINVAL)
        # The first QP is refused, a trial with a smaller ring succeeds, and the next one fails.
        a.hca.fail_verb("create_qp")
        a.hca.fail_verb("create_cq", FOREVER, skip=4, error=errno.EIO)

        with pytest.raises(OSError):
            a.write("/sys/class/net/ib0/create_child", "0x8001")
        kept = cq_numbers(a.hca) - before
        for cqn in kept:
            a.hca.fail_cq(cqn)
        a.guest.sleep(1)

        log = a.guest.kernel_log()
        assert kept and "the HCA will not destroy" in log
        assert not guards.kernel_reports(log)


@pytest.mark.light
@pytest.mark.boot_args("lab.disposable")
def test_traffic_goes_on_beside_a_qp_that_the_hca_will_not_detach(subnet, a, b):
    with contextlib.closing(a.guest):
        old, old_cq = a.ib0.qp.qpn, a.ib0.verbs_qp.recv_cq
        a.hca.fail_verb("detach_mcast", FOREVER, error=errno.EINVAL)

        lose_a_cq(a, b)

        # An older card does not know a QP that is in RESET.
        known = not subnet.card or subnet.profile == "mlx5"
        assert [qp.state for qp in a.hca.qps() if qp.qpn == old] == ["RESET"] * known
        if known:
            a.hca.raise_qp_event(old)
        a.hca.fail_cq(old_cq)
        a.guest.sleep(1)
        counters = a.ib0.counters()
        assert (counters["qp_resets"], counters["qp_rebuilds"]) == (0, 1)
        traffic.Stream(b, a, GROUP, join=True).stop()
        assert "in use" in a.guest.run("rmmod ib_ipoib", check=False).out
        log = a.guest.kernel_log()
        assert f"will not detach datagram QP {old:#x}" in log
        assert not guards.kernel_reports(log)
