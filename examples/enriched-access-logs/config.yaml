# Access logs go through grok, a user-agent parser and a lookup of CIDR blocks. Try it without a broker:
#   streamer -c examples/enriched-access-logs/config.yaml ingest lines examples/enriched-access-logs/access.log

sources:
  logs:
    kafka: {brokers: ["${KAFKA_BROKERS:-localhost:9092}"], topics: [logs]}
    format: text
    table: lines

lookups:
  # Of the blocks around an address, the narrowest counts.
  networks: {file: networks.csv, range: network}

tables:
  lines: {store: false}

  requests:
    columns:
      time: {type: datetime, format: "%d/%b/%Y:%H:%M:%S %z"}
      ip: string
      site: string
      method: string
      path: string
      params: dynamic
      status: int
      bytes: long
      browser: string
      os: string
    policies:
      # A line that grok cannot match goes to _failures.
      - source: lines
        query: |
          grok("^%{COMBINEDAPACHELOG}")
          | (.url.original | parse_url) as $url
          | (.user_agent.original | parse_user_agent) as $agent
          | {
              time: .timestamp,
              ip: .source.address,
              site: lookup("networks"; .source.address).site,
              method: .http.request.method,
              path: $url.path,
              params: $url.params,
              status: .http.response.status_code,
              bytes: .http.response.body.size,
              browser: $agent.name,
              os: $agent.os
            }
