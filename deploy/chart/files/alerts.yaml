# A Prometheus rule file, and the body of the chart's PrometheusRule.
# Replicas are merged with `without`, so labels such as `cluster` reach the alert.
groups:
  - name: rescheduler
    rules:
      - alert: ReschedulerCriticalPodBlocked
        expr: max without (instance, pod) (rescheduler_critical_pods_blocked) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A critical pod is stuck and gets no rescue.
          description: "Blocked pods: {{ $value }}, for the reason {{ $labels.reason }}. `rescheduler explain` says what would help."
          runbook_url: docs/operations.md#reschedulercriticalpodblocked

      - alert: ReschedulerCriticalPodNotCreated
        expr: max without (instance, pod) (rescheduler_critical_pods_not_created) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A critical workload cannot make its pods.
          description: "Pods that are missing: {{ $value }}. The reason is {{ $labels.reason }}."
          runbook_url: docs/operations.md#reschedulercriticalpodnotcreated

      # Only the leader counts them. While there is none, its last count stands in, so a failover resolves nothing.
      - alert: ReschedulerVictimStranded
        expr: >-
          max without (instance, pod) (rescheduler_victims_stranded) > 0
          or (max without (instance, pod) (max_over_time(rescheduler_victims_stranded[10m])) > 0
          unless max without (instance, pod) (rescheduler_leader) == 1)
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A pod that was evicted for a rescue has no replacement that runs.
          description: "Stranded victims: {{ $value }}. `rescheduler status` names them, and the pods that they made room for."
          runbook_url: docs/operations.md#reschedulervictimstranded

      - alert: ReschedulerHoldOverdue
        expr: max without (instance, pod) (rescheduler_holds_overdue) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A hold has outlived its rescue.
          description: "Nodes that are still held: {{ $value }}."
          runbook_url: docs/operations.md#reschedulerholdoverdue

      - alert: ReschedulerDaemonSetKeptOut
        expr: max without (instance, pod, cause) (rescheduler_daemon_pods_missing{cause="hold"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A hold has kept a DaemonSet's pod off its node for five minutes.
          description: "DaemonSet pods that are missing: {{ $value }}. `kubectl rollout status` can report success without them."
          runbook_url: docs/operations.md#reschedulerdaemonsetkeptout

      - alert: ReschedulerDaemonSetStoppedByCap
        expr: max without (instance, pod, cause) (rescheduler_daemon_pods_missing{cause="cap"}) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The hourly cap has stopped a DaemonSet's rollout, and nodes lack their new agent.
          description: "DaemonSet pods that are missing: {{ $value }}. They get no room until earlier evictions are an hour old, or the cap is raised."
          runbook_url: docs/operations.md#reschedulerdaemonsetstoppedbycap

      - alert: ReschedulerSurgeOverdue
        expr: max without (instance, pod) (rescheduler_surges_overdue) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A workload is still scaled up after its surge.
          description: "Workloads with an extra replica: {{ $value }}."
          runbook_url: docs/operations.md#reschedulersurgeoverdue

      # A dry run has no leader by design.
      - alert: ReschedulerNoLeader
        expr: max without (instance, pod) (rescheduler_leader + rescheduler_dry_run) == 0 or absent(rescheduler_leader)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of the rescheduler is acting.
          description: None holds the Lease, or none is being scraped. Pods of the class rescheduler-critical get no room.
          runbook_url: docs/operations.md#reschedulernoleader

      - alert: ReschedulerWatchStale
        expr: rescheduler_watch_staleness_seconds > 60
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A replica's view of the cluster is out of date.
          description: "{{ $labels.instance }} has lost track of {{ $labels.resource }}, and evicts nobody until it catches up."
          runbook_url: docs/operations.md#reschedulerwatchstale

      # Here and in the next rule only the leader counts: a dry run never reads the ledger.
      - alert: ReschedulerEvictionCapReached
        expr: max without (instance, pod) (rescheduler_eviction_cap_remaining == 0 and ignoring (share) rescheduler_leader == 1)
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The hourly cap on evictions is spent.
          description: "Nobody more is evicted from the share {{ $labels.share }} until earlier evictions are an hour old. A DaemonSet's rollout that needs evictions stops, with agents missing."
          runbook_url: docs/operations.md#reschedulerevictioncapreached

      - alert: ReschedulerLedgerUnreadable
        expr: max without (instance, pod) (rescheduler_ledger_readable == 0 and rescheduler_leader == 1)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The ledger cannot be read, which stops all evictions.
          description: Look at the key `ledger` of the ConfigMap rescheduler.
          runbook_url: docs/operations.md#reschedulerledgerunreadable

      - alert: ReschedulerMispredictions
        expr: sum without (instance, pod, outcome) (increase(rescheduler_rescues_total{outcome="mispredicted"}[1h])) > 0
        labels:
          severity: warning
        annotations:
          summary: Room was made, and the scheduler did not use it.
          description: Pods may have been evicted for nothing in the last hour. The scheduler may have a rule that the planner does not model.
          runbook_url: docs/operations.md#reschedulermispredictions

      - alert: ReschedulerPaused
        expr: max without (instance, pod) (rescheduler_paused) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The rescheduler has been paused for an hour.
          description: Nobody is rescued until the key `paused` is removed from the ConfigMap rescheduler.
          runbook_url: docs/operations.md#reschedulerpaused

      - alert: ReschedulerNannyGrowthRefused
        expr: rescheduler_nanny_growth_refused == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: An add-on is smaller than the cluster needs.
          description: "The nanny at {{ $labels.instance }} found no place for the bigger pod. The add-on's ResizeRefused Event says why."
          runbook_url: docs/operations.md#reschedulernannygrowthrefused
