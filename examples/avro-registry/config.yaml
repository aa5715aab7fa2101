# Avro from a schema registry, while producers move from order-1.avsc to order-2.avsc. In this folder:
#   KAFKA_BROKERS=localhost:9092 SCHEMA_REGISTRY=http://localhost:8081 streamer run

sources:
  orders:
    kafka: {brokers: ["${KAFKA_BROKERS:-localhost:9092}"], topics: [orders]}
    registry: ${SCHEMA_REGISTRY:-http://localhost:8081}

tables:
  orders:
    columns:
      id: long
      day: date
      total: decimal(6,2)
      plan: string
      # Only the second schema has it. Until the column is added, `streamer tables` counts it as a key that none took.
      coupon: string
