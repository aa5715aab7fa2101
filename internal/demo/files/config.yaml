# A shop's events become four tables. `streamer demo` runs this file on an embedded broker;
# `streamer run` runs it on your own. Check an edit with `streamer check`; a running streamer takes it when you save.

# The tables go to ./lake, unless a `lake:` line names another folder or a bucket.

# Further files, if there are any. deploy/compose.yaml names one with its own lake, address and token.
include: ["${STREAMER_INCLUDE:-tables/*.yaml}"]

sources:
  shop:
    kafka:
      brokers: ["${KAFKA_BROKERS:-localhost:9092}"]
      topics: [shop]
    table: events

lookups:
  services: {file: examples/shop/services.csv, match: service}

functions: |
  def path_of: split("?")[0];

tables:
  # Each record becomes a row. A column takes the key of its own name, or its `from` expression.
  events:
    columns:
      id: {type: long, required: true}
      ts: datetime
      type: string
      service: string
      user_id: {type: long, from: .user.id}
      country: {type: string, from: .user.country}
      session: string
      url: string
      agent: string
      status: int
      latency_ms: real
      message: string
      items: dynamic

  # A policy is jq that runs on each new row of its source. Each output becomes a row here.
  errors:
    columns: {id: long, ts: datetime, service: string, team: string, message: string}
    policies:
      - source: events
        query: |
          select(.status >= 500)
          | {id, ts, service, team: lookup("services"; .service).team, message}

  order_items:
    columns: {order_id: long, ts: datetime, sku: string, qty: int, total: real}
    policies:
      - source: events
        query: |
          select(.type == "order") | . as $e | .items[]
          | {order_id: $e.id, ts: $e.ts, sku, qty, total: (.qty * .price)}

  views:
    columns: {ts: datetime, user_id: long, path: string, speed: string}
    policies:
      - source: events
        query: |
          select(.type == "view")
          | {ts, user_id, path: (.url | path_of), speed: (if .latency_ms > 200 then "slow" else "ok" end)}
