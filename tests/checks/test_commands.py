# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The make targets that people run by hand."""

import subprocess

import pytest

from lab import host


def make(*words, typed=""):
    result = subprocess.run(["make", *words], cwd=host.CHECKOUT, input=typed, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return result.returncode, result.stdout


def test_help_lists_the_targets():
    status, said = make("help")

    assert status == 0
    assert {"demo", "shell", "test", "install", "bench", "test-all-debug"} <= set(said.split())


@pytest.mark.parametrize("target", ["bench", "bench-faults"])
def test_a_benchmark_refuses_an_unknown_name(target):
    status, said = make(target, "NAME=nonsense")

    assert status and "contains 'nonsense'" in said


def test_a_comparison_of_no_steps_is_refused():
    status, said = make("compare", "STEPS=0")

    assert status and "must be at least 1" in said


@pytest.mark.exhaustive
def test_a_comparison_plays_the_round_that_is_asked_for():
    status, said = make("compare", "SEED=2", "ROUND=3", "STEPS=5")

    assert status == 0 and "SEED=2 ROUND=3: clean" in said and "5 steps compared" in said, said


@pytest.mark.exhaustive
def test_the_demo_ends_clean():
    status, said = make("demo")

    assert status == 0 and "Unloaded with no kernel warning" in said, said
    assert "Kernel driver in use: mlx4_core" in said and "CA type: MT4099" in said, said


@pytest.mark.exhaustive
def test_the_shell_has_the_subnet_and_its_tools():
    status, said = make("shell", typed="ping -c1 192.0.2.2; saquery -g; sminfo; ibstat\n")

    assert status == 0, said
    for words in "1 received", "ff12:401b:ffff::ffff:ffff", "SMINFO_MASTER", "State: Active":
        assert words in said, said
