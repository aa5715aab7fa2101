# Debezium's change events become a history table with a row for each change. In this folder:
#   streamer ingest changes changes.jsonl

sources:
  accounts:
    kafka: {brokers: ["${KAFKA_BROKERS:-localhost:9092}"], topics: [shop.public.accounts]}
    table: changes
    key: json
    # The tombstone after each delete is counted and skipped, since the delete itself makes the row.

tables:
  changes: {store: false}

  account_history:
    columns:
      id: {type: long, required: true}
      change: {type: string, required: true}
      changed_at: {type: datetime, format: unix_ms}
      lsn: long
      plan: string
      opened: {type: date, format: unix_days}
      balance: decimal(12,2)
    policies:
      - source: changes
        query: |
          (.payload // .) as $event   # with the converter's schemas on or off
          | ($event.after // $event.before) as $row
          | {id: $row.id, plan: $row.plan, opened: $row.opened,
             change: {c: "insert", r: "snapshot", u: "update", d: "delete"}[$event.op],
             changed_at: $event.source.ts_ms, lsn: $event.source.lsn,
             balance: ($row.balance | decimal_from_base64(2))}
