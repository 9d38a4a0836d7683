# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The fixtures of scenarios that need two guests. Documentation/fabric.md explains them."""

import pytest

from lab.build import kernels
from lab.build.image import Image
from lab.net import driver
from lab.rig import Boot
from lab.two_guests import TwoGuests


def _choice(request, name):
    marker = request.node.get_closest_marker(name)
    return marker.args[0] if marker else request.config.getoption(name)


@pytest.fixture(scope="module")
def guest_pairs(rigs):
    """Keeps a pair for a file's scenarios, and sees that no third guest runs beside it."""
    rigs.close()
    pairs = {}
    yield pairs
    for pair in pairs.values():
        pair.close()


@pytest.fixture
def far_driver():
    """Parametrize a scenario by this name to choose another."""
    return "stock"


@pytest.fixture
def two_guests(request, guest_pairs, profile, far_driver):
    """In place of rig and subnet. The guards run in both guests when the scenario has ended."""
    near_driver = _choice(request, "driver")
    usual = "6.12" if request.node.get_closest_marker("light") else "debug"
    boot = Boot(_choice(request, "kernel") or usual, False,
                tuple(_choice(request, "boot_args").split()),
                bool(request.node.get_closest_marker("admin_tools")))
    modules = tuple({"ibfabric", *driver.modules(near_driver), *driver.modules(far_driver)})
    extra = [name for marker in request.node.iter_markers("kernel_modules") for name in marker.args]
    key = boot, frozenset([*modules, *extra])
    if key not in guest_pairs:
        while guest_pairs:
            guest_pairs.popitem()[1].close()
        image = Image(kernels.get(boot.kernel), modules, boot.admin_tools, kernel_modules=extra)
        guest_pairs[key] = TwoGuests(image, boot)

    # It goes back on the shelf only if it comes through unharmed.
    pair = guest_pairs.pop(key)
    try:
        pair.begin(near_driver, far_driver, profile)
        yield pair
        if pair.alive:
            pair.finish()
            guest_pairs[key] = pair
    finally:
        for title, text in pair.evidence().items():
            request.node.add_report_section("teardown", title, text)
        if key not in guest_pairs:
            pair.close()


@pytest.fixture
def near(two_guests):
    """Node a, in the guest that has the switch and the driver under test."""
    return two_guests.subnet.add_nodes("a")[0]


@pytest.fixture
def far(two_guests):
    """Node b, in the other guest."""
    return two_guests.add_far_node()
