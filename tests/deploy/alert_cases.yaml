rule_files: [../../deploy/chart/files/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a blocked pod alerts once, also across a change of leader
    interval: 1m
    input_series:
      - {series: 'rescheduler_critical_pods_blocked{instance="a",reason="cap"}', values: 2x2 0x20}
      - {series: 'rescheduler_critical_pods_blocked{instance="b",reason="cap"}', values: 0x2 2x6 0x10}
      - {series: 'rescheduler_critical_pods_blocked{instance="b",reason="paused"}', values: 0x20}
    alert_rule_test:
      - {alertname: ReschedulerCriticalPodBlocked, eval_time: 4m}
      - alertname: ReschedulerCriticalPodBlocked
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, reason: cap}
            exp_annotations:
              summary: A critical pod is stuck and gets no rescue.
              description: "Blocked pods: 2, for the reason cap. `rescheduler explain` says what would help."
              runbook_url: docs/operations.md#reschedulercriticalpodblocked
      - {alertname: ReschedulerCriticalPodBlocked, eval_time: 11m}

  - name: a hold that both replicas see counts once, and a long one within its deadline not at all
    interval: 1m
    input_series:
      - {series: 'rescheduler_oldest_hold_age_seconds{instance="a"}', values: 60+60x15}
      - {series: 'rescheduler_holds_overdue{instance="a"}', values: 0x9 1x5}
      - {series: 'rescheduler_holds_overdue{instance="b"}', values: 0x9 1x5}
    alert_rule_test:
      - {alertname: ReschedulerHoldOverdue, eval_time: 11m}
      - alertname: ReschedulerHoldOverdue
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A hold has outlived its rescue.
              description: "Nodes that are still held: 1."
              runbook_url: docs/operations.md#reschedulerholdoverdue

  - name: a DaemonSet's missing pods alert by cause, and a short hold not at all
    interval: 1m
    input_series:
      - {series: 'rescheduler_daemon_pods_missing{instance="a",cause="hold"}', values: 1x3 0 1x10}
      - {series: 'rescheduler_daemon_pods_missing{instance="b",cause="hold"}', values: 1x3 0 1x10}
      - {series: 'rescheduler_daemon_pods_missing{instance="a",cause="cap"}', values: 0x11 3x3}
      - {series: 'rescheduler_daemon_pods_missing{instance="b",cause="cap"}', values: 0x15}
    alert_rule_test:
      - {alertname: ReschedulerDaemonSetKeptOut, eval_time: 9m}
      - alertname: ReschedulerDaemonSetKeptOut
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A hold has kept a DaemonSet's pod off its node for five minutes.
              description: "DaemonSet pods that are missing: 1. `kubectl rollout status` can report success without them."
              runbook_url: docs/operations.md#reschedulerdaemonsetkeptout
      - {alertname: ReschedulerDaemonSetStoppedByCap, eval_time: 12m}
      - alertname: ReschedulerDaemonSetStoppedByCap
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The hourly cap has stopped a DaemonSet's rollout, and nodes lack their new agent.
              description: "DaemonSet pods that are missing: 3. They get no room until earlier evictions are an hour old, or the cap is raised."
              runbook_url: docs/operations.md#reschedulerdaemonsetstoppedbycap

  - name: a workload that stays scaled up alerts once
    interval: 1m
    input_series:
      - {series: 'rescheduler_surges_overdue{instance="a"}', values: 0x9 1x5}
      - {series: 'rescheduler_surges_overdue{instance="b"}', values: 0x9 1x5}
    alert_rule_test:
      - {alertname: ReschedulerSurgeOverdue, eval_time: 11m}
      - alertname: ReschedulerSurgeOverdue
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A workload is still scaled up after its surge.
              description: "Workloads with an extra replica: 1."
              runbook_url: docs/operations.md#reschedulersurgeoverdue

  - name: of three clusters, only the live one without a leader alerts
    interval: 1m
    input_series:
      - {series: 'rescheduler_leader{cluster="lost",instance="a"}', values: 1 0x10}
      - {series: 'rescheduler_dry_run{cluster="lost",instance="a"}', values: 0x10}
      - {series: 'rescheduler_leader{cluster="led",instance="a"}', values: 0x10}
      - {series: 'rescheduler_leader{cluster="led",instance="b"}', values: 1x10}
      - {series: 'rescheduler_dry_run{cluster="led",instance="a"}', values: 0x10}
      - {series: 'rescheduler_dry_run{cluster="led",instance="b"}', values: 0x10}
      - {series: 'rescheduler_leader{cluster="trial",instance="a"}', values: 0x10}
      - {series: 'rescheduler_dry_run{cluster="trial",instance="a"}', values: 1x10}
    alert_rule_test:
      - {alertname: ReschedulerNoLeader, eval_time: 5m}
      - alertname: ReschedulerNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: lost}
            exp_annotations:
              summary: No replica of the rescheduler is acting.
              description: None holds the Lease, or none is being scraped. Pods of the class rescheduler-critical get no room.
              runbook_url: docs/operations.md#reschedulernoleader

  - name: a controller that is gone alerts too
    interval: 1m
    input_series:
      - {series: 'rescheduler_leader{instance="a"}', values: 1 stale}
      - {series: 'rescheduler_dry_run{instance="a"}', values: 0 stale}
    alert_rule_test:
      - {alertname: ReschedulerNoLeader, eval_time: 5m}
      - alertname: ReschedulerNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of the rescheduler is acting.
              description: None holds the Lease, or none is being scraped. Pods of the class rescheduler-critical get no room.
              runbook_url: docs/operations.md#reschedulernoleader

  - name: a watch that stays silent alerts, and one that recovers does not
    interval: 1m
    input_series:
      - {series: 'rescheduler_watch_staleness_seconds{instance="a",resource="pods"}', values: 10+60x5}
      - {series: 'rescheduler_watch_staleness_seconds{instance="a",resource="nodes"}', values: 10 70 130 5x3}
    alert_rule_test:
      - {alertname: ReschedulerWatchStale, eval_time: 2m}
      - alertname: ReschedulerWatchStale
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, resource: pods}
            exp_annotations:
              summary: A replica's view of the cluster is out of date.
              description: a has lost track of pods, and evicts nobody until it catches up.
              runbook_url: docs/operations.md#reschedulerwatchstale

  - name: the cap counts on the leader alone
    interval: 1m
    input_series:
      - {series: 'rescheduler_leader{instance="a"}', values: 1x10}
      - {series: 'rescheduler_leader{instance="b"}', values: 0x10}
      - {series: 'rescheduler_eviction_cap_remaining{instance="a",share="other"}', values: 3x4 0x5}
      - {series: 'rescheduler_eviction_cap_remaining{instance="a",share="system"}', values: 100x10}
      - {series: 'rescheduler_eviction_cap_remaining{instance="b",share="system"}', values: 0x10}
    alert_rule_test:
      - {alertname: ReschedulerEvictionCapReached, eval_time: 4m}
      - alertname: ReschedulerEvictionCapReached
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, share: other}
            exp_annotations:
              summary: The hourly cap on evictions is spent.
              description: Nobody more is evicted from the share other until earlier evictions are an hour old. A DaemonSet's rollout that needs evictions stops, with agents missing.
              runbook_url: docs/operations.md#reschedulerevictioncapreached

  - name: a dry run, which reads no ledger, does not alert
    interval: 1m
    input_series:
      - {series: 'rescheduler_leader{cluster="live",instance="a"}', values: 1x10}
      - {series: 'rescheduler_ledger_readable{cluster="live",instance="a"}', values: 1x4 0x5}
      - {series: 'rescheduler_leader{cluster="trial",instance="a"}', values: 0x10}
      - {series: 'rescheduler_ledger_readable{cluster="trial",instance="a"}', values: 0x10}
    alert_rule_test:
      - {alertname: ReschedulerLedgerUnreadable, eval_time: 4m}
      - alertname: ReschedulerLedgerUnreadable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: live}
            exp_annotations:
              summary: The ledger cannot be read, which stops all evictions.
              description: Look at the key `ledger` of the ConfigMap rescheduler.
              runbook_url: docs/operations.md#reschedulerledgerunreadable

  - name: one misprediction alerts for an hour
    interval: 1m
    input_series:
      - {series: 'rescheduler_rescues_total{instance="a",outcome="mispredicted"}', values: 0x4 1x70}
      - {series: 'rescheduler_rescues_total{instance="a",outcome="placed"}', values: 0+1x75}
    alert_rule_test:
      - {alertname: ReschedulerMispredictions, eval_time: 4m}
      - alertname: ReschedulerMispredictions
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Room was made, and the scheduler did not use it.
              description: Pods may have been evicted for nothing in the last hour. The scheduler may have a rule that the planner does not model.
              runbook_url: docs/operations.md#reschedulermispredictions
      - {alertname: ReschedulerMispredictions, eval_time: 70m}

  - name: a pause that is forgotten alerts
    interval: 1m
    input_series:
      - {series: 'rescheduler_paused{instance="a"}', values: 1x70}
      - {series: 'rescheduler_paused{instance="b"}', values: 1x70}
    alert_rule_test:
      - {alertname: ReschedulerPaused, eval_time: 59m}
      - alertname: ReschedulerPaused
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The rescheduler has been paused for an hour.
              description: Nobody is rescued until the key `paused` is removed from the ConfigMap rescheduler.
              runbook_url: docs/operations.md#reschedulerpaused

  - name: a nanny that keeps refusing alerts
    interval: 1m
    input_series:
      - {series: 'rescheduler_nanny_growth_refused{instance="dns"}', values: 1x40}
      - {series: 'rescheduler_nanny_growth_refused{instance="logs"}', values: 1x10 0x30}
    alert_rule_test:
      - {alertname: ReschedulerNannyGrowthRefused, eval_time: 29m}
      - alertname: ReschedulerNannyGrowthRefused
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: dns}
            exp_annotations:
              summary: An add-on is smaller than the cluster needs.
              description: The nanny at dns found no place for the bigger pod. The add-on's ResizeRefused Event says why.
              runbook_url: docs/operations.md#reschedulernannygrowthrefused

  - name: a critical workload that cannot make pods
    interval: 1m
    input_series:
      - {series: 'rescheduler_critical_pods_not_created{instance="a",reason="quota"}', values: 2x10}
    alert_rule_test:
      - {alertname: ReschedulerCriticalPodNotCreated, eval_time: 4m}
      - alertname: ReschedulerCriticalPodNotCreated
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, reason: quota}
            exp_annotations:
              summary: A critical workload cannot make its pods.
              description: "Pods that are missing: 2. The reason is quota."
              runbook_url: docs/operations.md#reschedulercriticalpodnotcreated

  - name: a stranded victim alerts until it lands, and one that soon lands does not
    interval: 1m
    input_series:
      - {series: 'rescheduler_victims_stranded{instance="a"}', values: 1 1 0 0 0 1x120 0x5}
      - {series: 'rescheduler_victims_stranded{instance="b"}', values: 0x135}
      - {series: 'rescheduler_leader{instance="a"}', values: 1x135}
      - {series: 'rescheduler_leader{instance="b"}', values: 0x135}
    alert_rule_test:
      - {alertname: ReschedulerVictimStranded, eval_time: 2m}
      - {alertname: ReschedulerVictimStranded, eval_time: 6m}
      - alertname: ReschedulerVictimStranded
        eval_time: 7m
        exp_alerts: &stranded
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A pod that was evicted for a rescue has no replacement that runs.
              description: "Stranded victims: 1. `rescheduler status` names them, and the pods that they made room for."
              runbook_url: docs/operations.md#reschedulervictimstranded
      - {alertname: ReschedulerVictimStranded, eval_time: 125m, exp_alerts: *stranded}
      - {alertname: ReschedulerVictimStranded, eval_time: 126m}

  - name: a stranded victim alerts through a restart and a change of leader
    interval: 1m
    input_series:
      - {series: 'rescheduler_victims_stranded{instance="a"}', values: 1x4 stale}
      - {series: 'rescheduler_leader{instance="a"}', values: 1x4 stale}
      - {series: 'rescheduler_victims_stranded{instance="b"}', values: _x6 0 1 1}
      - {series: 'rescheduler_leader{instance="b"}', values: _x6 0 1 1}
    alert_rule_test:
      - {alertname: ReschedulerVictimStranded, eval_time: 5m, exp_alerts: *stranded}
      - {alertname: ReschedulerVictimStranded, eval_time: 6m, exp_alerts: *stranded}
      - {alertname: ReschedulerVictimStranded, eval_time: 7m, exp_alerts: *stranded}
