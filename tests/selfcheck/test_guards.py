# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Each guard fails a scenario that deserves it. lab/mischief commits the bugs."""

import pytest

from lab.guards import GuardError

pytestmark = [
    pytest.mark.kernel("debug"),
    pytest.mark.modules("mischief"),
    # Any argument of their own keeps these scenarios off the guest that the others share.
    pytest.mark.boot_args("kasan_multi_shot"),
]


@pytest.fixture
def commit(rig, subnet):
    def commit(bug):
        rig.guest.run(f"modprobe mischief bug={bug} hca={subnet.add_hca('m', 'mlx4').name}")
    return commit


def assert_caught(rig, finding, **options):
    with pytest.raises(GuardError, match=finding):
        rig.finish(**options)
    rig.guest.take_kernel_log()


@pytest.mark.parametrize("bug, report", [
    ("invert_locks", "circular locking dependency"),  # before KASAN, which turns lockdep off
    ("warn", "WARNING: CPU"),
    ("use_after_free", "BUG: KASAN: slab-use-after-free"),
    ("shift_too_far", "UBSAN: shift-out-of-bounds"),
    ("sleep_in_atomic", "BUG: sleeping function"),
])
def test_guard_catches_kernel_report(rig, guest, bug, report):
    guest.run(f"modprobe mischief bug={bug}")
    assert_caught(rig, report)


@pytest.mark.driver("stock")
def test_only_the_stock_drivers_early_event_is_excused(rig, guest):
    def report(workqueue):
        for line in "INFO: trying to register non-static key.", f"Workqueue: {workqueue} flush":
            guest.write("/dev/kmsg", f"{line}\n")

    report("events")
    assert_caught(rig, "non-static key")
    rig.switch_driver("ours")
    report("ipoib_flush")
    assert_caught(rig, "non-static key")

    rig.switch_driver("stock")
    report("ipoib_flush")
    rig.finish()
    assert not rig.reusable
    rig.reusable = True  # since lockdep is in fact still on
    guest.take_kernel_log()


def test_guard_catches_broken_verbs_rule(rig, subnet, commit):
    commit("send_in_reset")
    assert_caught(rig, "broken verbs rule")
    subnet.fabric.clear_violations()


def test_guard_catches_the_wrong_driver(rig, monkeypatch):
    rig.driver.load()
    with monkeypatch.context() as patch:
        patch.setitem(rig.guest.image.build_ids, rig.driver.name, "5a" * 20)
        with pytest.raises(AssertionError, match="build ID"):
            rig.finish()


def test_guard_catches_leaks(rig, commit):
    """Nothing can repair these, so they share one guest, which ends here."""
    for bug in ("leak_pd", "leak_mapping", "leak_memory"):
        commit(bug)
        rig.guest.run("rmmod mischief")

    with pytest.raises(GuardError) as caught:
        rig.finish(scan_memory=True)
    rig.guest.close()

    assert "left after unload: 1 mischief.pd" in str(caught.value)
    assert "left after unload: 1 DMA mappings" in str(caught.value)
    assert "5a 5a 5a 5a" in str(caught.value)
