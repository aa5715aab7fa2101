# Fetches the day's exchange rates at 04:00 in Istanbul. `streamer run` follows the schedule;
# `streamer jobs run fetch_rates` fetches them now.

tables:
  rates:
    columns: {day: date, base: string, currency: string, rate: "decimal(18,6)"}

jobs:
  fetch_rates:
    description: The day's exchange rates, a row for each currency
    trigger:
      schedule: {cron: "0 4 * * *", timezone: Europe/Istanbul, retries: 5, retry_after: 10m}
    params: {base: EUR}
    steps:
      # The server answers as rates.json shows.
      - ingest:
          url: '${RATES_URL:-http://localhost:8000}/rates.json?base=$params.base&day=\($window.end[:10])'
          records: '. as $answer | .rates | to_entries[] | {day: $answer.date, base: $answer.base, currency: .key, rate: .value}'
          to: rates
