# Tests of the config.yaml at the top of the repository. There:
#   streamer test examples/shop

- name: a server error gets its team
  records:
    - {id: 1, ts: 2027-01-02T09:00:00+01:00, service: svc-1, status: 503, message: timed out}
    - {id: 2, service: svc-1, status: 200}
    - {id: 3, service: retired, status: 500}
  expect:
    errors:
      - {id: 1, ts: 2027-01-02T08:00:00Z, team: catalog, message: timed out}
      - {id: 3, team: null}

- name: an order gives a row for each item
  records:
    - id: 7
      type: order
      user: {id: 42, country: NO}
      items: [{sku: "0012", qty: 2, price: 9.5}, {sku: B-7, qty: 1, price: 20}]
  expect:
    events: [{id: 7, user_id: 42, country: NO}]
    order_items:
      - {order_id: 7, sku: "0012", total: 19}
      - {order_id: 7, sku: B-7, total: 20}
    views: []

- name: a view is slow above 200 ms, and loses its query string
  records:
    - {id: 1, type: view, url: "/cart?step=2", latency_ms: 200}
    - {id: 2, type: view, url: /, latency_ms: 200.5}
  expect:
    views: [{path: /cart, speed: ok}, {path: /, speed: slow}]

- name: what does not fit goes to _failures
  records:
    - {type: view}
    - '{"id": 2, cut short'
  expect:
    events: []
  failures:
    - {stage: convert, error: column id}
    - {stage: decode}

- name: an order without items is still an event
  records:
    - {id: 9, type: order}
  expect:
    events: [{id: 9}]
    order_items: []
  failures:
    - {target: order_items, error: cannot iterate}
