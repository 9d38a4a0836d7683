# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The plans and the judge of "make compare", which need no guest."""

import subprocess
import sys

import pytest

from lab import host
from lab.compare import round as compare_round
from lab.compare.judge import EXTRA_LEAVES, GRACE_SECONDS, ONE_WAY, SA_ALLOWANCE, SA_WINDOW, judge
from lab.compare.plan import plan
from lab.compare.probe import PROBE_SECONDS, Observation
from lab.compare.round import STOCK_TAKES, Round
from lab.compare.stage import Stage

FLOW = "a>b ib0 192.0.2.2 large"
BACK = "b>a ib0 192.0.2.1 small"


def seen(after=0.0, mtu=2044, requests=0):
    return Observation({BACK: 0} if after is None else {BACK: 0, FLOW: after}, {FLOW: mtu},
                       {"a": {"joins": requests}})


def kinds(stock, ours):
    return [difference.kind for difference in judge(stock, ours)]


@pytest.mark.parametrize("stock, ours, verdict", [
    (seen(), seen(), []),
    (seen(), seen(None), ["traffic"]),
    (seen(None), seen(), []),
    (seen(), seen(GRACE_SECONDS), []),
    (seen(), seen(GRACE_SECONDS + 1), ["traffic"]),
    (seen(PROBE_SECONDS - 1), seen(None), []),
    (seen(mtu=65520), seen(), ["path MTU"]),
    (seen(), seen(mtu=65520), []),
    (seen(None, mtu=65520), seen(), []),
    (seen(requests=100), seen(requests=125 + SA_ALLOWANCE), []),
    (seen(requests=100), seen(requests=126 + SA_ALLOWANCE), ["SA requests"]),
])
def test_the_judge_knows_worse_from_different(stock, ours, verdict):
    assert kinds([stock], [ours]) == verdict


@pytest.mark.parametrize("flow, other, verdict", [
    (FLOW, "b>a ib0 2001:db8::1 small", "traffic"),
    (FLOW, "b>a ib0 192.0.2.255 small", ONE_WAY),
    (FLOW, "b>a child 198.51.100.1 small", ONE_WAY),
    ("a>b ib0 239.1.2.3 small", "c>a ib0 192.0.2.1 small", "traffic"),
])
def test_only_unicast_without_a_way_back_is_set_aside(flow, other, verdict):
    assert kinds([Observation({flow: 0, other: 0}, {}, {})],
                 [Observation({other: 0}, {}, {})]) == [verdict]


@pytest.mark.parametrize("requests, verdict", [
    ({"leaves": EXTRA_LEAVES + SA_ALLOWANCE}, []),
    ({"leaves": EXTRA_LEAVES + SA_ALLOWANCE + 1}, ["SA requests"]),
    ({"leaves": 1, "joins": SA_ALLOWANCE + 1}, ["SA requests"]),
])
def test_only_a_few_unanswered_leaves_are_excused(requests, verdict):
    ours = Observation(seen().arrivals, {}, {"a": requests})

    assert kinds([seen()], [ours]) == verdict


def test_thrift_long_ago_does_not_pay_for_a_flood_of_requests():
    stock = [seen(requests=1000)] * (SA_WINDOW + 2)
    ours = [seen()] * (SA_WINDOW + 1) + [seen(requests=500)]

    assert kinds(stock, ours) == ["SA requests"]


@pytest.mark.parametrize("arrivals, verdict", [({FLOW: 0}, []), ({}, ["SA requests"])])
def test_a_stock_driver_that_is_cut_off_sets_no_limit_for_one_that_passes_traffic(
        arrivals, verdict):
    def record(arrivals, requests):
        return [Observation(arrivals, {}, {"a": {"joins": requests}})]

    assert kinds(record({}, 0), record(arrivals, 500)) == verdict


def test_the_same_requests_may_come_a_step_sooner():
    assert kinds([seen(), seen(requests=500)], [seen(requests=500)]) == []


@pytest.mark.parametrize("takes, verdict", [
    ([[seen()]] * STOCK_TAKES, ["traffic"]),
    ([[seen()]] * (STOCK_TAKES - 1) + [[seen(None)]], []),
    ([[seen()]] + [[]] * (STOCK_TAKES - 1), ["traffic"]),
], ids=["always", "not once", "crashes"])
def test_a_difference_stands_unless_the_stock_driver_has_it_too(monkeypatch, takes, verdict):
    monkeypatch.setattr(compare_round, "stock_record", lambda player, plan, take: takes[take])
    turn = Round("a round", plan(1, 1, 1), takes[0])
    turn.ours = [seen(None)]
    turn.differences = judge(turn.stock, turn.ours)

    turn.rule_out_chance(None)

    assert turn.kinds == verdict and bool(turn.by_chance) != bool(verdict)


def test_a_plan_depends_on_the_seed_and_the_round_alone():
    script = "from lab.compare.plan import plan; print(plan(7, 3, 500))"

    elsewhere = subprocess.check_output([sys.executable, "-Bc", script], cwd=host.LAB.parent,
                                        env={"PYTHONHASHSEED": "1"}, text=True)

    assert elsewhere == f"{plan(7, 3, 500)}\n"
    assert plan(7, 3, 20).steps == plan(7, 3, 500).steps[:20]
    assert len({plan(7, 3, 20), plan(7, 4, 20), plan(8, 3, 20)}) == 3


def test_the_plans_use_every_action():
    used = {step.action for number in range(40) for step in plan(1, number, 50).steps}

    assert used == {name for name in vars(Stage) if not name.startswith("_")} - {
        "take", "close", "interface"}
