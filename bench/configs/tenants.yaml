# Calls from 500 tenants, in no order, into a partition for each.

sources:
  tenants:
    kafka: {brokers: ["${KAFKA_BROKERS:-localhost:9092}"], topics: [tenants]}
    table: calls

tables:
  calls:
    partition_by: [tenant]
    columns: {id: long, ts: datetime, tenant: string, user: long, action: string, resource: string, ms: real, note: string}
