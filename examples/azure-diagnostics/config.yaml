# Azure's diagnostic settings send many log records in each event. In this folder:
#   EVENT_HUBS_CONNECTION='Endpoint=sb://...' streamer run

sources:
  diagnostics:
    event_hubs:
      connection_string: ${EVENT_HUBS_CONNECTION}
      hub: insights-logs
    records: .records[]
    table: logs

tables:
  logs:
    columns:
      time: datetime
      day: {type: date, from: .time}
      resource: {type: string, from: .resourceId | ascii_downcase}
      category: string
      operationName: string
      resultType: string
      durationMs: long
      other: {type: dynamic, rest: true}
    partition_by: [day]

  secret_reads:
    columns: {time: datetime, vault: string, secret: string, caller: string, status: int}
    policies:
      - source: logs
        query: |
          select(.operationName == "SecretGet")
          | {time, vault: (.resource | split("/") | last), secret: .other.properties.id,
             caller: .other.callerIpAddress, status: .other.properties.httpStatusCode}
