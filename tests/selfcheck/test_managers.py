# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The daemons of a guest without an init system behave as they do on a real host."""

import pytest

from lab.net.managers import start_udev

pytestmark = [pytest.mark.light, pytest.mark.admin_tools, pytest.mark.kernel("6.12"),
              pytest.mark.exhaustive]

COMMANDS = 200


def test_udev_obeys_every_command(a):
    daemon = start_udev(a)
    a.run("udevadm control --log-level=debug")

    a.run(f"for n in $(seq {COMMANDS}); do udevadm control --reload; done", timeout=180)

    a.run("udevadm control --exit; rm -rf /run/udev")
    log = daemon.wait().out
    assert "ignoring message" not in log
    assert log.count("control message (RELOAD)") == COMMANDS
