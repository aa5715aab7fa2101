# Instances share a lake, so it is in a bucket. The variables come from the Secret named streamer.
lake: ${LAKE}
listen: 0.0.0.0:9464
memory: 512MiB # keep the container's limit above it

tokens:
  viewer: {token: "${VIEWER_TOKEN}", role: viewer}

sources:
  shop:
    kafka: {brokers: ["${KAFKA_BROKERS}"], topics: [shop]}
    table: events

tables:
  events:
    columns:
      id: long
      ts: datetime
      rest: {type: dynamic, rest: true}
