# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Alerts for the ib_ipoib driver. They need node_exporter with --collector.ethtool.
# Each runbook_url is relative to the driver's source, or to /usr/share/doc/ib-ipoib-dkms.
groups:
  - name: ib_ipoib
    rules:
      # Another driver may have a counter of the same name.
      - record: device:ipoib_link_state
        expr: node_ethtool_link_state and on (instance, device) node_ethtool_info{driver="ib_ipoib"}

      - alert: IPoIBPortDown
        expr: device:ipoib_link_state == 3
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The InfiniBand port of {{ $labels.device }} on {{ $labels.instance }} is down."
          runbook_url: Documentation/monitoring.md#the-port-is-down

      # A port that is active already keeps its carrier when the subnet manager dies.
      - alert: IPoIBNoSubnetManager
        expr: >
          device:ipoib_link_state == 4 or device:ipoib_link_state == 8
          or (device:ipoib_link_state == 0 and on (instance, device) node_ethtool_sa_answers == 0)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "No subnet manager answers {{ $labels.device }} on {{ $labels.instance }}."
          runbook_url: Documentation/monitoring.md#no-subnet-manager-answers

      - alert: IPoIBNotAdmitted
        expr: >
          device:ipoib_link_state == 5 or device:ipoib_link_state == 6
          or device:ipoib_link_state == 9
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The subnet does not admit {{ $labels.device }} on {{ $labels.instance }}."
          runbook_url: Documentation/monitoring.md#the-subnet-does-not-admit-the-interface

      - alert: IPoIBCardFailing
        expr: >
          device:ipoib_link_state == 2 or device:ipoib_link_state == 7
          or device:ipoib_link_state == 10
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The card cannot start {{ $labels.device }} on {{ $labels.instance }}."
          runbook_url: Documentation/monitoring.md#the-card-is-failing

      - alert: IPoIBPeerFailing
        expr: node_ethtool_peers_on_fallback > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.device }} on {{ $labels.instance }} cannot keep a connection to
            {{ $value }} of its peers.
          runbook_url: Documentation/monitoring.md#connections-to-a-peer-keep-failing
