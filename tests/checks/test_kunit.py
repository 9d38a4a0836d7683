# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The suites of tests/kunit, on the debug kernel."""

import re

import pytest

RESULTS = "/sys/kernel/debug/kunit"


@pytest.mark.kernel("debug")
@pytest.mark.modules("ipoib_kunit")
def test_kunit(guest):
    guest.run("modprobe kunit enable=1")
    guest.run("modprobe ipoib_kunit", timeout=300)

    suites = guest.listdir(RESULTS)
    assert suites
    for suite in suites:
        results = guest.read(f"{RESULTS}/{suite}/results")
        assert "not ok" not in results, results
        assert re.search(rf"^ok \d+ {re.escape(suite)}$", results, re.M), results
        print(suite, *re.findall(r"# Totals: (.*)", results))
