# Each log line gains service_info from a lookup. Save services.csv while it runs, and later lines get the new data.
# Try it without a broker:
#   streamer -c examples/service-info/config.yaml ingest logs examples/service-info/logs.jsonl

sources:
  logs:
    kafka: {brokers: ["${KAFKA_BROKERS:-localhost:9092}"], topics: [logs]}

lookups:
  services: {file: services.csv, match: service, fields: [endpoint, description]}

tables:
  logs:
    columns:
      ts: datetime
      level: string
      service: string
      message: string
      # null for a service that the file lacks
      service_info: {type: dynamic, from: 'lookup("services"; .service)'}
