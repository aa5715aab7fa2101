# Positions of the International Space Station are kept as they came, and as typed rows. In this folder:
#   streamer ingest iss_raw positions.jsonl

sources:
  iss:
    kafka: {brokers: ["${KAFKA_BROKERS:-localhost:9092}"], topics: [iss]}
    table: iss_raw

functions: |
  def position: {Timestamp: .timestamp, latitude: .iss_position.latitude, longitude: .iss_position.longitude};

tables:
  iss_raw: {}

  iss:
    columns: {Timestamp: datetime, latitude: real, longitude: real}
    policies:
      # A record that gives no position lands in neither table, only in _failures.
      - {source: iss_raw, query: position, transactional: true}
