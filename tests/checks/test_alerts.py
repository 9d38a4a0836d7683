# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The Prometheus rules, on made-up metrics."""

import re

import pytest

from lab import host, prometheus

MANUAL = (host.CHECKOUT / "Documentation/monitoring.md").read_text()
STATES = {word: int(number) for word, number in re.findall(r"`(\S+)` \| (\d+) \|", MANUAL)}
ALERTS = {"IPoIBPortDown": ["port-down"], "IPoIBNoSubnetManager": ["no-sm", "no-sa"],
          "IPoIBNotAdmitted": ["no-pkey", "no-guid", "join-refused"],
          "IPoIBCardFailing": ["hca-failed", "no-qp", "starting"]}


def metrics(state="ok", driver="ib_ipoib", **gauges):
    gauges = {"link_state": STATES[state], "sa_answers": int(state == "ok"),
              "peers_on_fallback": 0} | gauges
    return f'node_ethtool_info{{device="ib0",driver="{driver}"}} 1\n' + "".join(
        f'node_ethtool_{name}{{device="ib0"}} {value}\n' for name, value in gauges.items())


def test_promtool_accepts_the_rules():
    assert "SUCCESS" in prometheus.promtool("check", "rules", prometheus.RULES)


def test_each_alert_links_to_the_section_that_names_it():
    sections = {title.lower().replace(" ", "-"): text
                for title, text in re.findall(r"^### (.*)\n\n(.*)", MANUAL, re.M)}
    links = re.findall(r"alert: (\w+).*?runbook_url: Documentation/monitoring.md#(\S+)",
                       prometheus.RULES.read_text(), re.S)

    assert [alert for alert, anchor in links if alert in sections[anchor]] == [
        *ALERTS, "IPoIBPeerFailing"]


@pytest.mark.parametrize("state", STATES)
def test_a_state_of_the_link_raises_its_own_alert_and_no_other(state):
    assert prometheus.firing(metrics(state)) == {name for name in ALERTS if state in ALERTS[name]}
    assert any(state in states for states in ALERTS.values()) != (state in ("ok", "down"))


@pytest.mark.parametrize("gauges, alert, minutes", [
    ({"sa_answers": 0}, "IPoIBNoSubnetManager", 2),
    ({"peers_on_fallback": 2}, "IPoIBPeerFailing", 5)])
def test_trouble_beside_a_carrier_raises_an_alert_once_it_has_lasted(gauges, alert, minutes):
    assert prometheus.firing(metrics(**gauges), minutes - 1) == set()
    assert prometheus.firing(metrics(**gauges), minutes) == {alert}


def test_another_drivers_counter_of_the_same_name_raises_nothing():
    assert prometheus.firing(metrics("port-down", driver="other")) == set()
