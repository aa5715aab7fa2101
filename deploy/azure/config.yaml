# An event hub into Delta tables in Azure Blob Storage. See docs/deploying.md.
#
#   EVENT_HUBS_CONNECTION    a connection string with the Listen right
#   AZURE_STORAGE_ACCOUNT    with AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN; with neither, the machine's identity is used

lake: azblob://lakes/streamer # CONTAINER/PREFIX; the container must exist

# Fewer and larger blobs cost less to write and to read.
batching: {max_age: 1m}

sources:
  hub:
    event_hubs:
      # To use the machine's identity, give `namespace: NAME` instead.
      connection_string: ${EVENT_HUBS_CONNECTION}
      hub: ${EVENT_HUB:-events}
    table: raw

tables:
  # Each event whole, so that tables added later can be backfilled.
  raw:
    retention: 30d

  events:
    columns:
      enqueued: {type: datetime, from: $meta.timestamp}
      day: {type: date, from: $meta.timestamp}
      body: {type: dynamic, from: .}
    partition_by: [day]
    compact: {}
    policies:
      - {source: raw, query: .}
