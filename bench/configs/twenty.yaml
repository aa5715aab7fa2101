# The shop's events, through twenty policies into twenty tables.

sources:
  twenty:
    kafka: {brokers: ["${KAFKA_BROKERS:-localhost:9092}"], topics: [twenty]}
    table: events

tables:
  events:
    store: false
    columns:
      id: long
      ts: datetime
      type: string
      service: string
      user_id: {type: long, from: .user.id}
      country: {type: string, from: .user.country}
      session: string
      url: string
      status: int
      latency_ms: real
      message: string
  country_de:
    columns: {id: long, ts: datetime, user_id: long, url: string}
    policies: [{source: events, query: 'select(.country == "DE") | {id, ts, user_id, url}'}]
  country_us:
    columns: {id: long, ts: datetime, user_id: long, url: string}
    policies: [{source: events, query: 'select(.country == "US") | {id, ts, user_id, url}'}]
  country_gb:
    columns: {id: long, ts: datetime, user_id: long, url: string}
    policies: [{source: events, query: 'select(.country == "GB") | {id, ts, user_id, url}'}]
  country_fr:
    columns: {id: long, ts: datetime, user_id: long, url: string}
    policies: [{source: events, query: 'select(.country == "FR") | {id, ts, user_id, url}'}]
  country_tr:
    columns: {id: long, ts: datetime, user_id: long, url: string}
    policies: [{source: events, query: 'select(.country == "TR") | {id, ts, user_id, url}'}]
  country_br:
    columns: {id: long, ts: datetime, user_id: long, url: string}
    policies: [{source: events, query: 'select(.country == "BR") | {id, ts, user_id, url}'}]
  country_in:
    columns: {id: long, ts: datetime, user_id: long, url: string}
    policies: [{source: events, query: 'select(.country == "IN") | {id, ts, user_id, url}'}]
  country_jp:
    columns: {id: long, ts: datetime, user_id: long, url: string}
    policies: [{source: events, query: 'select(.country == "JP") | {id, ts, user_id, url}'}]
  service_0:
    columns: {id: long, ts: datetime, status: int, latency_ms: real, message: string}
    policies: [{source: events, query: 'select(.service == "svc-0") | {id, ts, status, latency_ms, message}'}]
  service_1:
    columns: {id: long, ts: datetime, status: int, latency_ms: real, message: string}
    policies: [{source: events, query: 'select(.service == "svc-1") | {id, ts, status, latency_ms, message}'}]
  service_2:
    columns: {id: long, ts: datetime, status: int, latency_ms: real, message: string}
    policies: [{source: events, query: 'select(.service == "svc-2") | {id, ts, status, latency_ms, message}'}]
  service_3:
    columns: {id: long, ts: datetime, status: int, latency_ms: real, message: string}
    policies: [{source: events, query: 'select(.service == "svc-3") | {id, ts, status, latency_ms, message}'}]
  views:
    columns: {ts: datetime, user_id: long, session: string}
    policies: [{source: events, query: 'select(.type == "view") | {ts, user_id, session}'}]
  carts:
    columns: {ts: datetime, user_id: long, session: string}
    policies: [{source: events, query: 'select(.type == "cart") | {ts, user_id, session}'}]
  orders:
    columns: {ts: datetime, user_id: long, session: string}
    policies: [{source: events, query: 'select(.type == "order") | {ts, user_id, session}'}]
  errors:
    columns: {id: long, ts: datetime, service: string, message: string}
    policies: [{source: events, query: 'select(.status >= 500) | {id, ts, service, message}'}]
  missing:
    columns: {ts: datetime, url: string}
    policies: [{source: events, query: 'select(.status == 404) | {ts, url}'}]
  slow:
    columns: {id: long, service: string, latency_ms: real}
    policies: [{source: events, query: 'select(.latency_ms > 200 and .status < 500) | {id, service, latency_ms}'}]
  timeouts:
    columns: {id: long, ts: datetime, service: string}
    policies: [{source: events, query: 'select(.message | contains("timeout")) | {id, ts, service}'}]
  from_ads:
    columns: {ts: datetime, user_id: long, country: string}
    policies: [{source: events, query: 'select(.url | endswith("ref=ad")) | {ts, user_id, country}'}]
