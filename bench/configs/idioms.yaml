# Policies as people write them, on records that are not stored.

sources:
  idioms:
    kafka: {brokers: ["${KAFKA_BROKERS:-localhost:9092}"], topics: [idioms]}
    table: signups

tables:
  signups: {store: false}

  people:
    columns:
      id: long
      email: string
      domain: string
      name: string
      nick: string
      bot: bool
      tags: dynamic
      app: dynamic
      cents: long
      skus: string
      day: string
      seen: datetime
      age_days: long
    policies:
      - source: signups
        query: |
          del(.password, .usage)
          | .email |= ascii_downcase
          | . + {
              domain: (.email | split("@") | last),
              name: "\(.first) \(.last)",
              nick: (.nick // .first),
              bot: (.agent | test("bot|crawler|spider"; "i")),
              tags: (.tags | split(",") | map(ascii_upcase) | unique),
              app: (.labels | with_entries(select(.key | startswith("app_")) | .key |= ltrimstr("app_"))),
              cents: (.cart | map(.qty * .cents) | add),
              skus: (.cart | sort_by(.cents, .sku) | map(.sku) | join(" ")),
              day: (.created | fromdate | strftime("%Y-%m-%d")),
              seen: (.seen | todate),
              age_days: ((.seen - (.created | fromdate)) / 86400 | floor)
            }
          | del(.created, .first, .last, .agent, .labels, .cart)

  usage:
    columns: {id: long, meter: string, amount: long, total: long, most: long}
    policies:
      - source: signups
        query: |
          .id as $id
          | (reduce .usage[] as $n (0; . + $n)) as $total
          | ([.usage[]] | max) as $most
          | .usage | to_entries[] | select(.value >= 500)
          | {$id, meter: .key, amount: .value, $total, $most}
