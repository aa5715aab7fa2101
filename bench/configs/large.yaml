# Documents of about 100 KB, stored whole and summed up.

sources:
  large:
    kafka: {brokers: ["${KAFKA_BROKERS:-localhost:9092}"], topics: [large]}
    table: documents

tables:
  documents:
    columns: {id: long, ts: datetime, title: string, body: string, spans: dynamic}

  summaries:
    columns: {id: long, characters: long, spans: long, sure: long}
    policies:
      - source: documents
        query: '{id, characters: (.body | length), spans: (.spans | length), sure: ([.spans[] | select(.score > 0.9)] | length)}'
