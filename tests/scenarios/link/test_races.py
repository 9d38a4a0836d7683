# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Pairs of loops race on two CPUs, with multicast flowing and the SA slow or silent.

The loops use no node, since some of them take its interface away. The SM's is ib0, so the
one under test is ib1, with a child, each time that it comes back.
"""

import itertools

import pytest

from lab.net.fabric import ROOT
from lab.net.interface import interfaces

IB1 = "/sys/class/net/ib1"
CONTROL = f"> {ROOT}/control"
UP, DOWN = "echo 0x1003 >", "echo 0x1002 >"
RESTORE = f"ip link add link ib1 name child type ipoib; {UP} {IB1}/flags; ip link set child up"

LOOPS = {
    "down_and_up": f"{DOWN} {IB1}/flags; {UP} {IB1}/flags",
    "port_flap": f"echo cable hca=racer port=1 plugged=0 {CONTROL}; "
                 f"echo cable hca=racer port=1 plugged=1 {CONTROL}; sleep 1",
    "reregistration": f"echo port_event hca=racer port=1 event=17 {CONTROL}",
    "parent_down": f"{DOWN} {IB1}/flags; {UP} /sys/class/net/child/flags; {UP} {IB1}/flags",
    "mode_change": f"echo connected > {IB1}/mode; echo datagram > {IB1}/mode",
    "child_delete": f"ip link delete child; {RESTORE}",
    "hca_removal": f"echo remove hca=racer {CONTROL}; "
                   f"echo add name=racer profile=$PROFILE ports=1 {CONTROL}; {RESTORE}; sleep 1",
    "unload": f"rmmod ib_ipoib; modprobe ib_ipoib recv_queue_size=16; {RESTORE}; sleep 0.5",
}
MULTICAST = "traffic udp-send to=ff05::1:1 spread=4 port=9 count=10 interval_us=20000 dev=ib1"
ROUNDS = 2
USUAL = {("down_and_up", "child_delete")}


def start(guest, profile, name, command):
    """It marks its last required round, and goes on until every loop has."""
    return guest.spawn(f"PROFILE={profile}; n=0; until [ -e /tmp/race/end ]; do {command}; "
                       f"sleep 0.1; n=$((n + 1)); [ $n = {ROUNDS} ] && : > /tmp/race/{name}; "
                       "done; true")


@pytest.mark.fault("F3")
@pytest.mark.kernel("debug")
@pytest.mark.parametrize("first, second", [
    pytest.param(*pair, marks=() if pair in USUAL else pytest.mark.exhaustive)
    for pair in itertools.combinations(LOOPS, 2)])
def test_teardown_stays_prompt_and_safe_when_racing(subnet, profile, first, second):
    guest = subnet.guest
    # On a busy host, one reload on an emulated card can take the debug kernel over a minute.
    patience = 300 if subnet.card else 60
    hca = subnet.add_named_hca("racer")
    subnet.driver.load(recv_queue_size=16)
    guest.run(f"{RESTORE}; rm -rf /tmp/race; mkdir /tmp/race")
    interfaces(guest, hca.port())[0].wait_for_carrier()

    with subnet.fabric.delay_sa(150) as slow:
        loops = [start(guest, profile, name, command) for name, command in (
            (first, LOOPS[first]), (second, LOOPS[second]), ("multicast", MULTICAST))]
        guest.wait_for(lambda: slow.hits or guest.listdir("/tmp/race"), "the race to be on",
                       patience)
        with subnet.fabric.mad_rule("drop", mgmt_class=3, count=5):
            guest.wait_for(lambda: len(guest.listdir("/tmp/race")) == 3, "every loop",
                           ROUNDS * patience)
            guest.write("/tmp/race/end", "")
            for loop in loops:
                loop.wait(timeout=patience)

    subnet.sm.request_sweep()
    for interface in interfaces(guest, hca.port()):
        interface.up()
        interface.wait_until_ready(patience)
