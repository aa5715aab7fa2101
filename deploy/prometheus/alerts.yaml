# alerts.test.yaml has cases for each: promtool test rules alerts.test.yaml
groups:
  - name: streamer
    rules:
      - alert: StreamerDown
        expr: up{job="streamer"} == 0 or absent(up{job="streamer"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape streamer
          description: Records wait in their topics for as long as those retain them. Look at the log of {{ or $labels.instance "each instance" }}.

      - alert: StreamerSourceDown
        expr: streamer_source_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Source {{ $labels.source }} is not being read
          description: /healthz on {{ $labels.instance }} has the cause.

      - alert: StreamerLakeDown
        expr: streamer_lake_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The lake cannot be written
          description: Nothing is acknowledged meanwhile. /healthz on {{ $labels.instance }} has the cause.

      - alert: StreamerLagging
        expr: max by (source) (streamer_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} is {{ $value | humanizeDuration }} behind
          description: Look for slow commits or a costly policy, or add an instance.

      - alert: StreamerRecordsFailing
        expr: sum by (source) (rate(streamer_failures_total[10m])) / sum by (source) (rate(streamer_records_total[10m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanizePercentage }} of the records of {{ $labels.source }} fail'
          description: See `streamer failures`, mend the config, and `streamer replay`.

      - alert: StreamerCommitsSlow
        expr: histogram_quantile(0.9, sum by (source, le) (rate(streamer_commit_duration_seconds_bucket[10m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Commits of {{ $labels.source }} are slow
          description: One in ten takes over 5 seconds. The store is slow, or too many writers share the lake.

      - alert: StreamerConfigRefused
        expr: streamer_config_last_reload_successful == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: An edit of the config was refused
          description: '{{ $labels.instance }} runs the old config, and would not start again. `streamer check` names the place.'

      - alert: StreamerJobFailed
        # The second half is for a first failure, whose series has no earlier sample to have increased from.
        expr: |
          sum by (job_name) (
            increase(streamer_job_runs_total{status="failed"}[1h]) > 0
            or (streamer_job_runs_total{status="failed"} > 0 unless streamer_job_runs_total{status="failed"} offset 1h)
          )
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.job_name }} failed in the last hour
          description: '`streamer jobs runs` has the error.'

      - alert: StreamerOverMemory
        expr: process_resident_memory_bytes > streamer_memory_limit_bytes
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} uses more than its memory setting'
          description: Lookups or very large records can do that. Raise `memory`, and any container's limit with it.
