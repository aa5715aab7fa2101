# A web server's access log, as plain text, becomes a typed table. Try it without a broker:
#   streamer -c examples/access-logs/config.yaml ingest lines examples/access-logs/access.log

sources:
  logs:
    kafka: {brokers: ["${KAFKA_BROKERS:-localhost:9092}"], topics: [logs]}
    format: text
    table: lines

tables:
  lines: {store: false}

  requests:
    columns:
      ip: string
      time: {type: datetime, format: "%d/%b/%Y:%H:%M:%S %z"}
      method: string
      path: string
      status: int
      bytes: long
      agent: string
    policies:
      # A capture that does not match gives nothing, so error keeps such a line in _failures.
      - source: lines
        query: |
          capture("^(?<ip>\\S+) \\S+ \\S+ \\[(?<time>[^\\]]+)\\] \"(?<method>\\S+) (?<path>\\S+) [^\"]*\" (?<status>\\d+) (?<bytes>\\d+) \"[^\"]*\" \"(?<agent>[^\"]*)\"$")
          // error("not an access-log line")
