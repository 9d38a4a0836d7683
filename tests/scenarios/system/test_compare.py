# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""A short run of "make compare", and proof that it would see a difference."""

import contextlib
from dataclasses import replace

import pytest

from lab.build import kernels
from lab.build.image import Image
from lab.compare.plan import plan, step
from lab.compare.record import Player, stock_record
from lab.compare.round import Round

KERNEL = "6.12"
PLAN = plan(seed=1, number=1, length=20)

pytestmark = [pytest.mark.ours_only, pytest.mark.kernel(KERNEL)]


@pytest.fixture(scope="module")
def image(rigs):
    rigs.close()  # the comparison boots its own guests
    return Image(kernels.get(KERNEL), ["ibfabric", "ib_ipoib"])


@pytest.fixture(scope="module")
def stock(image):
    with contextlib.closing(Player(image, "stock")) as player:
        return stock_record(player, PLAN)


@pytest.fixture(scope="module")
def player(image, stock):
    with contextlib.closing(Player(image, "ours")) as player:
        yield player


@pytest.mark.parametrize("handicap, kind", [
    ([step("silence", "b")], "traffic"),
    ([step("mtu", "b", "ib0", 1500)], "path MTU"),
    ([step("join", "b", "ib0", "239.9.0.1"), step("reregister", "b")], "SA requests"),
], ids=["traffic", "mtu", "requests"])
def test_a_handicap_that_only_our_driver_has_is_reported(stock, player, handicap, kind):
    turn = Round("SEED=1 ROUND=1", replace(PLAN, opening=(*PLAN.opening, *handicap)), stock[:1])

    turn.play(player)

    for words in f"SEED=1 ROUND=1, step 1: {kind}", "Standing faults", "Journal of ib0 on b":
        assert words in turn.report()


def test_a_round_is_no_worse_than_under_the_stock_driver(image, stock, player):
    turn = Round("SEED=1 ROUND=1", PLAN, stock)

    turn.play(player)
    player.close()
    with contextlib.closing(Player(image, "stock")) as again:
        turn.rule_out_chance(again)

    assert turn.ours and stock[0].arrivals
    assert not turn.kinds, turn.report()
