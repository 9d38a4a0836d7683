# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""make soak: see Documentation/contributing/lab.md."""

import contextlib
import time

import pytest

from lab import host
from lab.load.soak import Soak
from lab.load.turmoil import Turmoil
from lab.net.cards import Hardware
from lab.net.driver import RIVALS
from lab.vm.qemu import GuestDied

ACTIONS_PER_ROUND = 150

pytestmark = [pytest.mark.ours_only, pytest.mark.kernel("debug")]


@pytest.mark.parametrize("clock", [pytest.param("icount", marks=pytest.mark.icount),
                                   pytest.param("real", marks=pytest.mark.exhaustive)])
def test_soak(request, rig, subnet, clock):
    run(request, rig, Soak(subnet, request.config.getoption("seed")), clock)


@pytest.mark.exhaustive
@pytest.mark.parametrize("far_driver", RIVALS)
def test_soak_beside(request, two_guests, far_driver, card):
    peer = two_guests.add_far_node("d")
    # The stock driver has no connected mode on the accelerated path.
    if not (far_driver == "stock" and Hardware(card).accelerated):
        peer.ib0.set_mode("connected")
    with two_guests.lasting_cable():
        soak = Soak(two_guests.subnet, request.config.getoption("seed"), [peer])
        if far_driver == "released":
            # That driver resets its QP when its link drops, and does not attach it to its groups
            # again. On this fabric it then hears no broadcast, whatever its peers do.
            soak.turmoil.leave_out(Turmoil.reboot_switch)
        run(request, two_guests.near, soak, "real")


def print_subnet(subnet, nodes):
    """Enough to tell whether an HCA, the SA or the switch has lost a group."""
    for node in nodes:
        print(node, node.run("ip address; ip neigh; ip -6 route show table all").out,
              "Its HCA has it in", *node.ib0.attached(),
              "\nThe SA has it in", *subnet.sm.memberships(node.port))
    print(subnet.guest.run(f"ibroute -C {subnet.sm.port.hca.device} -M -D 0,1", check=False).out)
    print("OpenSM's log ends:", subnet.sm.log()[-8000:])


def run(request, rig, soak, clock):
    seed, minutes, least = map(request.config.getoption, ("seed", "minutes", "actions"))
    end = time.monotonic() + 60 * minutes
    subnet, history = soak.subnet, soak.turmoil.history
    actions = 0

    try:
        while actions < least or time.monotonic() < end:
            soak.round(ACTIONS_PER_ROUND)
            actions += ACTIONS_PER_ROUND
            host.say(f"seed {seed}, {clock} clock: {actions} actions clean; "
                     f"{soak.slab_used // 1024} KiB of slab in use")
    except BaseException:
        print(f"SEED={seed} failed after these actions:", *history, sep="\n")
        # The failure may have left a node without its interface, or the subnet without its SM.
        with contextlib.suppress(OSError, AssertionError, GuestDied):
            print_subnet(subnet, [*soak.nodes, *soak.bystanders])
        raise
    finally:
        if subnet.guest.machine.alive:
            soak.turmoil.lift()
    if soak.turmoil.reset_by_mlx4:
        rig.excuse_mlx4_deadlock()
