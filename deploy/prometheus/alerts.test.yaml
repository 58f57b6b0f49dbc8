# promtool test rules deploy/prometheus/alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: the conflict rate is summed over replicas, and other refusals do not flatter it
    interval: 1m
    input_series:
      - {series: 'coherence_conflicts_total{store="hot",instance="a"}', values: 0+5x40}
      - {series: 'coherence_conflicts_total{store="hot",instance="b"}', values: 0+0x40}
      - {series: 'coherence_writes_total{store="hot",instance="a",outcome="conflict"}', values: 0+5x40}
      - {series: 'coherence_writes_total{store="hot",instance="b",outcome="applied"}', values: 0+15x40}
      - {series: 'coherence_writes_total{store="hot",instance="b",outcome="forbidden"}', values: 0+900x40}
      - {series: 'coherence_conflicts_total{store="calm"}', values: 0+5x40}
      - {series: 'coherence_writes_total{store="calm",outcome="applied"}', values: 0+100x40}
      - {series: 'coherence_conflicts_total{store="quiet"}', values: 0+0.5x40}
      - {series: 'coherence_writes_total{store="quiet",outcome="conflict"}', values: 0+0.5x40}
    alert_rule_test:
      - {eval_time: 10m, alertname: CoherenceConflictRateHigh}
      - eval_time: 30m
        alertname: CoherenceConflictRateHigh
        exp_alerts:
          - exp_labels: {severity: warning, store: hot}
            exp_annotations:
              summary: 25% of writes to hot conflict.
              action: Find the contended keys and their writers in the console.

  - name: a rise in writes without a precondition fires in either mode, and a few do not
    interval: 1m
    input_series:
      - {series: 'coherence_unread_writes_total{store="team",mode="enforce",instance="a"}', values: 0x10 0+4x20}
      - {series: 'coherence_unread_writes_total{store="team",mode="observe",instance="b"}', values: 0x31}
      - {series: 'coherence_writes_total{store="team",outcome="precondition_required"}', values: 0x10 0+4x20}
      - {series: 'coherence_writes_total{store="team",outcome="applied"}', values: 0+1x31}
      - {series: 'coherence_unread_writes_total{store="trial",mode="observe"}', values: 0x10 0+5x20}
      - {series: 'coherence_writes_total{store="trial",outcome="applied"}', values: 0+10x31}
      - {series: 'coherence_unread_writes_total{store="busy",mode="enforce"}', values: 0+5x31}
      - {series: 'coherence_writes_total{store="busy",outcome="applied"}', values: 0+100x31}
      - {series: 'coherence_unread_writes_total{store="quiet",mode="enforce"}', values: 0+0.2x31}
      - {series: 'coherence_writes_total{store="quiet",outcome="precondition_required"}', values: 0+0.2x31}
    alert_rule_test:
      - {eval_time: 10m, alertname: CoherencePreconditionsMissing}
      - eval_time: 25m
        alertname: CoherencePreconditionsMissing
        exp_alerts:
          - exp_labels: {severity: warning, store: team, mode: enforce}
            exp_annotations:
              summary: 80% of writes to team are refused for lack of a precondition.
              action: &unread Find their principals in the journal, by the outcome or reason precondition_required.
          - exp_labels: {severity: warning, store: trial, mode: observe}
            exp_annotations:
              summary: 50% of writes to trial would be refused for lack of a precondition.
              action: *unread

  - name: the first write over a rate limit fires, and then clears
    interval: 1m
    input_series:
      - {series: 'coherence_writes_total{store="team",outcome="rate_limited"}', values: 0x5 1x20}
      - {series: 'coherence_writes_total{store="team",outcome="applied"}', values: 0+500x26}
    alert_rule_test:
      - {eval_time: 5m, alertname: CoherenceWritesRateLimited}
      - eval_time: 7m
        alertname: CoherenceWritesRateLimited
        exp_alerts:
          - exp_labels: {severity: warning, store: team}
            exp_annotations:
              summary: A principal has run into a limit on its writes to team.
              action: Filter the journal by rate_limited, and look at what that principal changed.
      - {eval_time: 20m, alertname: CoherenceWritesRateLimited}

  - name: the first drift fires, and then clears
    interval: 1m
    input_series:
      - {series: 'coherence_drift_total{store="team"}', values: 0x5 1x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: CoherenceDrift}
      - eval_time: 7m
        alertname: CoherenceDrift
        exp_alerts:
          - exp_labels: {severity: warning, store: team}
            exp_annotations:
              summary: Items in team were changed around the gateway.
              action: Filter the journal by drift, and find what else writes to the store.
      - {eval_time: 30m, alertname: CoherenceDrift}

  - name: a write in doubt fires once for all replicas, also if no scrape saw the gauge
    interval: 1m
    input_series:
      - {series: 'coherence_writes_in_doubt{store="team",instance="a"}', values: 0x3 1 0x40}
      - {series: 'coherence_writes_in_doubt{store="team",instance="b"}', values: 0x3 1 0x40}
      - {series: 'coherence_writes_total{store="team",outcome="unknown"}', values: 0x24 1x20}
    alert_rule_test:
      - {eval_time: 3m, alertname: CoherenceWritesInDoubt}
      - eval_time: 6m
        alertname: CoherenceWritesInDoubt
        exp_alerts: &in_doubt
          - exp_labels: {severity: warning, store: team}
            exp_annotations:
              summary: Writes to team were sent and not answered.
              action: Filter the journal by unknown, and check the store's latency and logs.
      - {eval_time: 20m, alertname: CoherenceWritesInDoubt}
      - {eval_time: 27m, alertname: CoherenceWritesInDoubt, exp_alerts: *in_doubt}

  - name: one write that was not applied fires, and one that failed does not
    interval: 1m
    input_series:
      - {series: 'coherence_writes_total{store="team",outcome="not_applied"}', values: 0x5 1x5}
      - {series: 'coherence_writes_total{store="team",outcome="failed"}', values: 0+1x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: CoherenceWritesNotApplied}
      - eval_time: 7m
        alertname: CoherenceWritesNotApplied
        exp_alerts:
          - exp_labels: {severity: critical, store: team}
            exp_annotations:
              summary: team acknowledged writes that it did not hold afterwards.
              action: Filter the journal by not_applied and partial, and read those items.

  - name: a store that one replica cannot reach fires, and a restart does not
    interval: 1m
    input_series:
      - {series: 'coherence_store_up{store="team",instance="a"}', values: 1 0 1 1 0x10}
      - {series: 'coherence_store_up{store="team",instance="b"}', values: 1x14}
    alert_rule_test:
      - {eval_time: 1m, alertname: CoherenceStoreDown}
      - eval_time: 7m
        alertname: CoherenceStoreDown
        exp_alerts:
          - exp_labels: {severity: critical, store: team}
            exp_annotations:
              summary: team does not answer 1 replica(s).
              action: Read the cause in /api/v1/stores on such a replica.

  - name: a ledger that is down fires once for all stores
    interval: 1m
    input_series:
      - {series: 'coherence_ledger_up{store="team",instance="a"}', values: 1 0 1 1 0x10}
      - {series: 'coherence_ledger_up{store="docs",instance="a"}', values: 1 0 1 1 0x10}
      - {series: 'coherence_ledger_up{store="team",instance="b"}', values: 1x14}
    alert_rule_test:
      - {eval_time: 1m, alertname: CoherenceLedgerDown}
      - eval_time: 7m
        alertname: CoherenceLedgerDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 1 replica(s) cannot use the ledger, and refuse guarded writes.
              action: Read the cause in /api/v1/stores on such a replica.

  - name: pruning that keeps failing fires, and a short outage does not
    interval: 1m
    input_series:
      - {series: 'coherence_prune_failures_total{instance="a"}', values: 0+12x40}
      - {series: 'coherence_prune_failures_total{instance="b"}', values: 0+12x5 60x35}
    alert_rule_test:
      - {eval_time: 20m, alertname: CoherenceLedgerNotPruned}
      - eval_time: 35m
        alertname: CoherenceLedgerNotPruned
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a cannot prune the ledger, which keeps growing.
              action: Read the cause in its log.

  - name: a refused reload fires for its replica, unless it is soon corrected
    interval: 1m
    input_series:
      - {series: 'coherence_config_ok{instance="a"}', values: 1 0x10}
      - {series: 'coherence_config_ok{instance="b"}', values: 1 0 0 1x8}
    alert_rule_test:
      - {eval_time: 2m, alertname: CoherenceReloadRefused}
      - eval_time: 8m
        alertname: CoherenceReloadRefused
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a refused its new configuration, and serves the old one.
              action: Read the cause in its log, and correct the file before it restarts.

  - name: withheld tools are not added up over replicas
    interval: 1m
    input_series:
      - {series: 'coherence_tools_withheld{store="team",instance="a"}', values: 0 2x10}
      - {series: 'coherence_tools_withheld{store="team",instance="b"}', values: 0 2x10}
      - {series: 'coherence_tools_withheld{store="docs",instance="a"}', values: 0x11}
    alert_rule_test:
      - {eval_time: 2m, alertname: CoherenceToolsWithheld}
      - eval_time: 8m
        alertname: CoherenceToolsWithheld
        exp_alerts:
          - exp_labels: {severity: warning, store: team}
            exp_annotations:
              summary: 2 tool(s) of team are hidden from callers.
              action: Read which and why in /api/v1/stores.

  - name: a mass loss fires at once, is not added up over replicas, and ends when all is back
    interval: 1m
    input_series:
      - {series: 'coherence_items_lost{store="team",instance="a"}', values: 0 0 90 90 0}
      - {series: 'coherence_items_lost{store="team",instance="b"}', values: 0 0 90 90 0}
    alert_rule_test:
      - eval_time: 2m
        alertname: CoherenceItemsLost
        exp_alerts:
          - exp_labels: {severity: critical, store: team}
            exp_annotations:
              summary: "team has lost most of its items: 90 are gone."
              action: Run coherence-gateway status, which prints the command that brings them back.
      - {eval_time: 4m, alertname: CoherenceItemsLost}

  - name: scans that fail fire unless one is complete now and then, also if none ever was
    interval: 1m
    input_series:
      - {series: 'coherence_scan_failures_total{store="team"}', values: 0+1x90}
      - {series: 'coherence_last_scan_timestamp_seconds{store="team"}', values: 60x90}
      - {series: 'coherence_scan_failures_total{store="flaky"}', values: 0+1x90}
      - {series: 'coherence_last_scan_timestamp_seconds{store="flaky"}', values: 0+60x90}
      - {series: 'coherence_scan_failures_total{store="never"}', values: 0x50 0+1x40}
    alert_rule_test:
      - {eval_time: 50m, alertname: CoherenceScanFailing}
      - eval_time: 80m
        alertname: CoherenceScanFailing
        exp_alerts:
          - exp_labels: {severity: warning, store: team}
            exp_annotations:
              summary: Scans of team fail, and none has been complete for an hour.
              action: Run coherence-gateway scan on that store, which gives the cause.
          - exp_labels: {severity: warning, store: never}
            exp_annotations:
              summary: Scans of never fail, and none has been complete for an hour.
              action: Run coherence-gateway scan on that store, which gives the cause.

  - name: a hold fires after four hours
    interval: 1m
    input_series:
      - {series: 'coherence_oldest_hold_age_seconds{store="team",instance="a"}', values: 0+3600x6}
      - {series: 'coherence_oldest_hold_age_seconds{store="team",instance="b"}', values: 0+3600x6}
    alert_rule_test:
      - {eval_time: 4m, alertname: CoherenceHoldWaiting}
      - eval_time: 5m
        alertname: CoherenceHoldWaiting
        exp_alerts:
          - exp_labels: {severity: warning, store: team}
            exp_annotations:
              summary: A write to team has waited 5h 0m 0s for review.
              action: Approve or reject it in the console, or with coherence-gateway review.

  - name: silence fires
    interval: 1m
    input_series:
      - {series: 'coherence_config_ok{instance="a"}', values: 1x10 stale}
    alert_rule_test:
      - {eval_time: 10m, alertname: CoherenceGatewayAbsent}
      - eval_time: 20m
        alertname: CoherenceGatewayAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No gateway is being scraped, so no other alert can fire.
              action: Check that the gateway runs, and that Prometheus reaches admin.listen.
