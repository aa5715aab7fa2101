# Sensor readings of about 60 bytes.

sources:
  small:
    kafka: {brokers: ["${KAFKA_BROKERS:-localhost:9092}"], topics: [small]}
    table: readings

tables:
  readings:
    columns:
      at: {type: datetime, format: unix_ms}
      sensor: string
      value: real
      ok: bool
