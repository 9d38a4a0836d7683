# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Links, the switch and MAD rules, as OpenSM and the diagnostic tools see them."""

import errno
import re

import pytest

from fabric.selftest import verbs
from fabric.selftest.verbs import Qp, fails, hosts
from lab.net.fabric import ATTR_PATH_RECORD, CLASS_SA, PATH_HOP_LIMIT, Bytes, Event, Fabric, Status
from lab.net.opensm import OpenSm

pytestmark = verbs.MARKS
METHOD_GET_TABLE, METHOD_GET_TABLE_RESP = 0x12, 0x92


def passes(sender, receiver):
    receiver.expect()
    assert sender.send(sender.datagram(receiver)) == Status.SUCCESS
    return bool(receiver.recv_cq.poll())


def test_the_diagnostic_tools_see_the_topology(subnet):
    host, _ = hosts(subnet, "arbel", ports=2)
    port, run = host.port, subnet.guest.run

    topology = run("ibnetdiscover -C sm").out
    for each in host.hca.ports():
        assert re.search(rf'\[{each.switch_port}\]\s+"H-\w+"\[{each.number}\]\({each.guid:x}\)'
                         rf'.*"{host.hca.name}" lid {each.lid} 4xDDR', topology)
    switch_lid = re.search(r"base port 0 lid (\d+)", topology)[1]
    assert f"{port.lid:#06x} {port.switch_port:03}" in run(f"ibroute -n -C sm {switch_lid}").out
    assert "SMINFO_MASTER" in run(f"sminfo -C {host.hca.name} -P 1").out

    ibportstate = f"ibportstate -C sm {switch_lid} {port.switch_port}"
    for enable in lambda: run(f"{ibportstate} enable"), subnet.fabric.clear_faults:
        run(f"{ibportstate} disable")
        assert port.state == "DOWN"
        enable()
        port.wait_for_state()


def test_a_cable_pull_raises_events_and_a_trap(subnet):
    a, b = hosts(subnet, "mlx4", "generic")
    sender, receiver = Qp(a).start(), Qp(b).start()
    repressed = subnet.fabric.switch_counters()["trap_represses"]

    a.port.cable_out()
    a.wait_for_port_event(Event.PORT_ERR)
    subnet.guest.wait_for(lambda: subnet.fabric.switch_counters()["trap_represses"] > repressed,
                          "OpenSM to repress the link trap")
    assert not passes(sender, receiver) and a.port.drops()["drop_port_state"]
    a.port.cable_in()
    subnet.guest.wait_for(lambda: Event.PORT_ACTIVE in a.device.events()[
        a.device.events().index(Event.PORT_ERR):], "the port to be active again")
    assert passes(sender, receiver)


def test_a_held_or_silenced_port(subnet):
    a, b = hosts(subnet, "mlx4", "generic")
    sender, receiver = Qp(a).start(), Qp(b).start()

    for state, traffic in ("INIT", False), ("ARMED", True):
        a.port.hold(state)
        subnet.sm.sweep()
        assert (a.port.state, passes(sender, receiver)) == (state, traffic)
    a.port.release()
    a.port.wait_for_state()

    a.port.silence()
    subnet.sm.sweep()
    assert a.port.state == "ACTIVE"
    assert not passes(sender, receiver) and not passes(receiver, sender)
    a.port.silence(False)
    assert passes(sender, receiver)


def test_a_rebooted_switch_knows_nothing_until_the_sm_tells_it(subnet):
    a, b = hosts(subnet, "mlx4", "generic")
    sender, receiver = Qp(a).start(), Qp(b).start()

    subnet.sm.stop()
    subnet.fabric.reboot_switch()
    traps = subnet.fabric.switch_counters()["traps"]
    assert a.port.state == b.port.state == "INIT"
    table = subnet.guest.run("ibroute -n -C sm -D 0,1").out
    assert "\n0 valid lids" in table and subnet.fabric.switch_counters()["traps"] == traps

    subnet.sm.start()
    b.wait_for_port_event(Event.CLIENT_REREGISTER)
    assert passes(sender, receiver)

    subnet.sm.move(b.port, 0x777)
    b.wait_for_port_event(Event.LID_CHANGE)
    assert passes(sender, receiver)


def test_a_second_sm_takes_over(subnet):
    host, = hosts(subnet, "generic")
    subnet.sm.restart()

    subnet.guest.spawn(f"OSM_CACHE_DIR=/tmp exec opensm -g {host.port.guid:#x} -p 5 -f /tmp/log")
    subnet.guest.wait_for(
        lambda: subnet.sm.port.hca.records("ports")[0]["sm_lid"] == str(host.port.lid),
        "the SM of higher priority to become master", 60)
    host.wait_for_port_event(Event.SM_CHANGE)


def test_mad_rules(subnet):
    host, other = hosts(subnet, "generic", ports=2)
    port, guest = host.port, subnet.guest

    def ask(asker=host, timeout_ms=30000):
        return guest.spawn(f"exec saquery -C {asker.hca.name} -P {asker.port.number} "
                           f"-t {timeout_ms} PR --slid {port.lid} --dlid {other.port.lid}")

    with port.silence_sa() as rule:
        assert ask(timeout_ms=100).wait(check=False).rc and rule.hits
        assert "hop_flow_raw............0x0\n" in ask(other).wait().out
    assert port.counters()["sa_path_queries"] == 1

    with port.mad_rule("reject", mgmt_class=CLASS_SA, attribute=ATTR_PATH_RECORD, status=0x0100,
                       count=1):
        assert "0x0100" in ask().wait(check=False).out
        ask().wait()

    answers = {"mgmt_class": CLASS_SA, "method": METHOD_GET_TABLE_RESP}
    with port.mad_rule("patch", **answers, patch=Bytes(PATH_HOP_LIMIT, b"\xff", b"\x06")):
        assert "hop_flow_raw............0x6\n" in ask().wait().out

    with port.mad_rule("delay", **answers, delay_ms=1500, count=1):
        started = guest.now()
        ask().wait()
        assert guest.now() - started >= 1.5

    for action, release in ("reorder", lambda _: ask().wait()), ("delay", lambda r: r.remove()):
        rule = port.mad_rule(action, mgmt_class=CLASS_SA, method=METHOD_GET_TABLE, count=1)
        first = ask()
        guest.wait_for(lambda: rule.hits, "the request to be held")
        ask(other).wait()
        assert first.running()
        release(rule)
        first.wait()


def test_sa_requests_are_counted_while_the_port_is_not_active(subnet):
    host, = hosts(subnet, "generic")
    query = f"saquery -C {host.hca.name} -P 1 -t 30000 PR --slid {host.port.lid}"

    subnet.guest.run(query)
    assert host.port.counters()["sa_while_inactive"] == 0
    host.port.hold("ARMED")
    subnet.sm.sweep()
    subnet.guest.run(query)
    assert host.port.counters()["sa_while_inactive"] >= 1


def test_the_switch_has_only_so_many_ports(guest):
    fabric = Fabric(guest)
    assert guest.run("modprobe ibfabric switch_ports=255", check=False).rc
    fabric.load(switch_ports=2)
    first = fabric.add_hca("first", "generic")

    with fails(errno.ENOSPC):
        fabric.add_hca("second", "generic", ports=2)
    first.remove()
    ports = fabric.add_hca("second", "generic", ports=2).ports()
    assert [port.switch_port for port in ports] == [1, 2]


@pytest.mark.exhaustive
@pytest.mark.kernel("6.12")
def test_opensm_brings_up_a_full_switch(guest):
    fabric = Fabric(guest)
    fabric.load(switch_ports=254)
    ports = [port for number in range(127)
             for port in fabric.add_hca(f"hca{number}", "generic", ports=2).ports()]

    sm = OpenSm(ports[0])
    sm.reset()
    try:
        for port in ports:
            port.wait_for_state()
        assert len({port.lid for port in ports}) == 254
        guest.run(f"exec modprobe {verbs.MODULE}")
        assert passes(Qp(verbs.Host(ports[1])).start(), Qp(verbs.Host(ports[-1])).start())
    finally:
        sm.stop()
