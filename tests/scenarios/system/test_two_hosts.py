# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""tests/hardware/two-hosts, with two guests for hosts and the tested interfaces carrying ssh."""

import signal

import pytest

from lab import host

pytestmark = [pytest.mark.kernel("6.12"), pytest.mark.admin_tools, pytest.mark.exhaustive,
              pytest.mark.apart]

SCRIPT = "bash /tmp/two-hosts -o /tmp/report -t 2"
BOTH = "192.0.2.1:ib0 192.0.2.2:ib0"
SSH_CONFIG = """\
IdentityFile /tmp/key
StrictHostKeyChecking no
UserKnownHostsFile /dev/null
KexAlgorithms curve25519-sha256
LogLevel ERROR
"""


@pytest.fixture
def hosts(near, far):
    """The script runs on the first."""
    near.run("mkdir -p /root/.ssh; rm -f /tmp/key*; ssh-keygen -q -t ed25519 -N '' -f /tmp/key")
    near.write("/root/.ssh/config", SSH_CONFIG)
    near.write("/tmp/two-hosts", (host.CHECKOUT / "tests/hardware/two-hosts").read_text())
    for name in "/tmp/key", "/tmp/key.pub":
        far.write(name, near.read(name))
    for node in near, far:
        node.run("mkdir -p /run/sshd; chmod 600 /tmp/key")
        node.spawn("exec /bin/sshd -De -f /dev/null -h /tmp/key -o StrictModes=no "
                   "-o AuthorizedKeysFile=/tmp/key.pub").wait_for_output("listening")
    return near, far


def state(hosts):
    return [(node.run("ip -d address; ip route; ip -6 route; ls /run/netns").out,
             node.ib0.carrier_losses, node.guest.listdir("/sys/class/net")) for node in hosts]


def test_every_check_passes_against_the_stock_driver(hosts):
    near, far = hosts
    before = state(hosts)

    result = near.run(f"{SCRIPT} {BOTH}", check=False, timeout=1500)

    report = near.read("/tmp/report")
    assert result.rc == 0 and " 0 failed, 0 skipped." in result.out, report
    assert "ok    TCP survives changes of mode" in report and "driver: ib_ipoib" in report
    assert far.port.counters()["rc_receives"] and near.port.counters()["rc_receives"]
    assert state(hosts) == before


def test_a_failure_a_refusal_or_an_interrupt_leaves_the_hosts_as_they_were(hosts):
    near, far = hosts
    before = state(hosts)

    no_partition = near.run(f"{SCRIPT} -w 2 -p 0x8009 {BOTH}", check=False, timeout=300)
    assert no_partition.rc == 1 and "FAIL  the carrier rises" in no_partition.out
    assert state(hosts) == before

    not_ipoib = near.run(f"{SCRIPT} {near.ip}:ib0 {far.ip}:lo", check=False, timeout=300)
    assert not_ipoib.rc == 2 and "no IPoIB parent interface called lo" in not_ipoib.out
    assert state(hosts) == before

    script = near.spawn(f"{SCRIPT} {BOTH}")
    script.wait_for_output("ok    the carrier rises", timeout=300)
    script.signal(signal.SIGINT)
    interrupted = script.wait(check=False, timeout=300)
    assert interrupted.rc and "interrupted" in interrupted.out
    assert state(hosts) == before
