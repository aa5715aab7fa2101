# A sample a minute. Each case has a series that must raise an alert beside one that must not.
rule_files: [alerts.yaml]

tests:
  - name: an instance that stays away, and one that restarts
    interval: 1m
    input_series:
      - {series: 'up{job="streamer", instance="a"}', values: 1 0 0 0 0}
      - {series: 'up{job="streamer", instance="b"}', values: 1 1 1 0 1}
    alert_rule_test:
      - eval_time: 3m
        alertname: StreamerDown
        exp_alerts:
          - exp_labels: {severity: critical, job: streamer, instance: a}
            exp_annotations:
              summary: Prometheus cannot scrape streamer
              description: Records wait in their topics for as long as those retain them. Look at the log of a.

  - name: no instance is found at all
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 0x5}
    promql_expr_test:
      - eval_time: 4m
        expr: &firing count without (alertstate, severity) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="StreamerDown", job="streamer"}', value: 1}]

  - name: faults that last
    interval: 1m
    input_series:
      - &up {series: 'up{job="streamer"}', values: 1+0x200}
      - {series: 'streamer_source_up{source="stopped"}', values: 1 0 0 0 0}
      - {series: 'streamer_source_up{source="blinked"}', values: 1 0 1 1 0}
      - {series: 'streamer_lake_up{instance="a"}', values: 1 0 0 0 0}
      - {series: 'streamer_lake_up{instance="b"}', values: 1 1 1 1 0}
      - {series: 'streamer_config_last_reload_successful{instance="a"}', values: 1 0 0 0 0}
      - {series: 'streamer_config_last_reload_successful{instance="b"}', values: 0 1 1 1 1}
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamerSourceDown", source="stopped"}', value: 1}
          - {labels: '{alertname="StreamerLakeDown", instance="a"}', value: 1}
          - {labels: '{alertname="StreamerConfigRefused", instance="a"}', value: 1}

  - name: one partition falls behind
    interval: 1m
    input_series:
      - *up
      - {series: 'streamer_lag_seconds{source="slow", partition="0"}', values: 0+60x20}
      - {series: 'streamer_lag_seconds{source="slow", partition="1"}', values: 0+0x20}
      - {series: 'streamer_lag_seconds{source="batching", partition="0"}', values: 30+0x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: StreamerLagging, exp_alerts: []}
      - eval_time: 12m
        alertname: StreamerLagging
        exp_alerts:
          - exp_labels: {severity: warning, source: slow}
            exp_annotations:
              summary: Source slow is 12m 0s behind
              description: Look for slow commits or a costly policy, or add an instance.

  - name: failures, slow commits and memory
    interval: 1m
    input_series:
      - *up
      - {series: 'streamer_records_total{source="bad"}', values: 0+1000x20}
      - {series: 'streamer_failures_total{source="bad"}', values: 0+50x20}
      - {series: 'streamer_records_total{source="good"}', values: 0+1000x20}
      - {series: 'streamer_failures_total{source="good"}', values: 0+1x20}
      - {series: 'streamer_records_total{source="idle"}', values: 9+0x20}
      - {series: 'streamer_failures_total{source="idle"}', values: 9+0x20}
      - {series: 'streamer_commit_duration_seconds_bucket{source="bad", le="1"}', values: 0+0x20}
      - {series: 'streamer_commit_duration_seconds_bucket{source="bad", le="10"}', values: 0+2x20}
      - {series: 'streamer_commit_duration_seconds_bucket{source="bad", le="+Inf"}', values: 0+2x20}
      - {series: 'streamer_commit_duration_seconds_bucket{source="good", le="1"}', values: 0+2x20}
      - {series: 'streamer_commit_duration_seconds_bucket{source="good", le="10"}', values: 0+2x20}
      - {series: 'streamer_commit_duration_seconds_bucket{source="good", le="+Inf"}', values: 0+2x20}
      - {series: 'process_resident_memory_bytes{instance="over"}', values: 600+0x20}
      - {series: 'streamer_memory_limit_bytes{instance="over"}', values: 512+0x20}
      - {series: 'process_resident_memory_bytes{instance="busy"}', values: 500+0x20}
      - {series: 'streamer_memory_limit_bytes{instance="busy"}', values: 512+0x20}
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamerRecordsFailing", source="bad"}', value: 1}
          - {labels: '{alertname="StreamerCommitsSlow", source="bad"}', value: 1}
          - {labels: '{alertname="StreamerOverMemory", instance="over"}', value: 1}

  - name: a job's first failure and a later one, each for an hour
    interval: 1m
    input_series:
      - *up
      - {series: 'streamer_job_runs_total{job_name="first", status="failed"}', values: _x90 1+0x100}
      - {series: 'streamer_job_runs_total{job_name="again", status="failed"}', values: 1+0x90 2+0x100}
      - {series: 'streamer_job_runs_total{job_name="fine", status="failed"}', values: _x90 0+0x100}
      - {series: 'streamer_job_runs_total{job_name="fine", status="succeeded"}', values: 0+1x190}
    promql_expr_test:
      - eval_time: 95m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamerJobFailed", job_name="first"}', value: 1}
          - {labels: '{alertname="StreamerJobFailed", job_name="again"}', value: 1}
      - {eval_time: 160m, expr: *firing, exp_samples: []}
