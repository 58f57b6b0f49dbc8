# Prometheus alert rules. docs/alerts.md says what to do about each.
groups:
  - name: coherence-gateway
    rules:
      - alert: CoherenceConflictRateHigh
        # A few conflicts on a quiet store are a high rate, and no news.
        expr: |
          sum by (store) (rate(coherence_conflicts_total[10m]))
            / sum by (store) (rate(coherence_writes_total{outcome=~"applied|unchanged|unverified|not_applied|partial|failed|unknown|input_required|conflict"}[10m]))
            > 0.1
          and sum by (store) (increase(coherence_conflicts_total[10m])) >= 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of writes to {{ $labels.store }} conflict."
          action: Find the contended keys and their writers in the console.

      - alert: CoherencePreconditionsMissing
        # In enforce mode these writes end as precondition_required; in observe mode they would.
        # An agent that forgets now and then, is told and reads, is no news: hence the two floors.
        expr: |
          sum by (store, mode) (increase(coherence_unread_writes_total[10m]))
            / on (store) group_left sum by (store) (increase(coherence_writes_total[10m]))
            > 0.1
          and sum by (store, mode) (increase(coherence_unread_writes_total[10m])) >= 5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of writes to {{ $labels.store }}
            {{ if eq $labels.mode "observe" }}would be{{ else }}are{{ end }} refused for lack of a
            precondition.
          action: Find their principals in the journal, by the outcome or reason precondition_required.

      - alert: CoherenceWritesRateLimited
        expr: sum by (store) (increase(coherence_writes_total{outcome="rate_limited"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A principal has run into a limit on its writes to {{ $labels.store }}."
          action: Filter the journal by rate_limited, and look at what that principal changed.

      - alert: CoherenceDrift
        expr: sum by (store) (increase(coherence_drift_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Items in {{ $labels.store }} were changed around the gateway."
          action: Filter the journal by drift, and find what else writes to the store.

      - alert: CoherenceItemsLost
        expr: max by (store) (coherence_items_lost) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.store }} has lost most of its items: {{ $value }} are gone."
          action: Run coherence-gateway status, which prints the command that brings them back.

      - alert: CoherenceScanFailing
        # One scan that fails is no news if a later one was complete.
        expr: |
          sum by (store) (increase(coherence_scan_failures_total[1h])) > 0
          unless time() - max by (store) (coherence_last_scan_timestamp_seconds) < 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Scans of {{ $labels.store }} fail, and none has been complete for an hour."
          action: Run coherence-gateway scan on that store, which gives the cause.

      - alert: CoherenceHoldWaiting
        expr: max by (store) (coherence_oldest_hold_age_seconds) > 4 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A write to {{ $labels.store }} has waited {{ $value | humanizeDuration }} for review."
          action: Approve or reject it in the console, or with coherence-gateway review.

      - alert: CoherenceWritesInDoubt
        # Every replica reports the whole ledger's gauge, hence max. A write can be in doubt for
        # less than a scrape interval, hence the counter.
        expr: |
          max by (store) (max_over_time(coherence_writes_in_doubt[10m])) > 0
          or sum by (store) (increase(coherence_writes_total{outcome="unknown"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Writes to {{ $labels.store }} were sent and not answered."
          action: Filter the journal by unknown, and check the store's latency and logs.

      - alert: CoherenceWritesNotApplied
        expr: sum by (store) (increase(coherence_writes_total{outcome=~"not_applied|partial"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.store }} acknowledged writes that it did not hold afterwards."
          action: Filter the journal by not_applied and partial, and read those items.

      - alert: CoherenceStoreDown
        expr: count by (store) (coherence_store_up == 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.store }} does not answer {{ $value }} replica(s)."
          action: Read the cause in /api/v1/stores on such a replica.

      - alert: CoherenceLedgerDown
        # Once, not for each store: they share the ledger.
        expr: count(min without (store) (coherence_ledger_up) == 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} replica(s) cannot use the ledger, and refuse guarded writes."
          action: Read the cause in /api/v1/stores on such a replica.

      - alert: CoherenceLedgerNotPruned
        expr: increase(coherence_prune_failures_total[5m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot prune the ledger, which keeps growing."
          action: Read the cause in its log.

      - alert: CoherenceReloadRefused
        expr: coherence_config_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new configuration, and serves the old one."
          action: Read the cause in its log, and correct the file before it restarts.

      - alert: CoherenceToolsWithheld
        expr: max by (store) (coherence_tools_withheld) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tool(s) of {{ $labels.store }} are hidden from callers."
          action: Read which and why in /api/v1/stores.

      - alert: CoherenceGatewayAbsent
        expr: absent(coherence_config_ok)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No gateway is being scraped, so no other alert can fire.
          action: Check that the gateway runs, and that Prometheus reaches admin.listen.
