apiVersion: 1
datasources:
  - name: Prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    # $__rate_interval is four times this, which must span batches: counters move only at a commit.
    jsonData: {timeInterval: 15s}
