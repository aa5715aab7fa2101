tables:
  events:
    columns: {id: long, ts: datetime, region: string}
    partition_by: [region]
    order_by: [id desc]
    retention: {period: 36500d, recoverable: 36500d}
  copy:
    columns: {id: long}
    policies: [{source: events, query: '{id}'}]
  hourly:
    columns: {hour: datetime, events: long}
jobs:
  hourly:
    trigger: {window: {every: 1h, start: 2020-01-01T00:00:00Z, end: 2020-01-01T03:00:00Z}}
    steps:
      - append: {from: events, time: ts, summarize: {values: {events: count}}, query: '. + {hour: $window.start}', to: hourly}
