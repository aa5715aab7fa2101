# Writes each hour's sensor readings to one CSV file. A reading that comes late has its hour's file written again.

sources:
  readings:
    kafka: {brokers: ["${KAFKA_BROKERS:-localhost:9092}"], topics: [sensors]}

tables:
  readings:
    columns: {sensor: string, ts: datetime, celsius: real}

jobs:
  hourly_files:
    description: One file for each hour
    trigger:
      window: {every: 1h, start: 2027-01-01T00:00:00Z, delay: 2m, late: 1d}
    steps:
      - export:
          from: readings
          time: ts
          query: '{sensor, ts, celsius}'
          to: 'out/\($window.start[:10])'
