# An 83-column CSV goes into one table, and a policy keeps four of its columns in another. In this folder:
#   go run . > devices.csv && streamer ingest devices devices.csv

sources:
  # The same rows as messages, which have no header.
  devices:
    kafka: {brokers: ["${KAFKA_BROKERS:-localhost:9092}"], topics: [wide]}
    format: csv

tables:
  devices:
    columns: {
      id: string,
      os_version: string, count_1: int, ratio_1: real, app_version: string, count_2: int, ratio_2: real,
      engine_version: string, count_3: int, ratio_3: real, signature_version: string, count_4: int, ratio_4: real,
      label_5: string, count_5: int, ratio_5: real, label_6: string, count_6: int, ratio_6: real,
      label_7: string, count_7: int, ratio_7: real, label_8: string, count_8: int, ratio_8: real,
      label_9: string, count_9: int, ratio_9: real, label_10: string, count_10: int, ratio_10: real,
      label_11: string, count_11: int, ratio_11: real, label_12: string, count_12: int, ratio_12: real,
      label_13: string, count_13: int, ratio_13: real, label_14: string, count_14: int, ratio_14: real,
      label_15: string, count_15: int, ratio_15: real, label_16: string, count_16: int, ratio_16: real,
      label_17: string, count_17: int, ratio_17: real, label_18: string, count_18: int, ratio_18: real,
      label_19: string, count_19: int, ratio_19: real, label_20: string, count_20: int, ratio_20: real,
      label_21: string, count_21: int, ratio_21: real, label_22: string, count_22: int, ratio_22: real,
      label_23: string, count_23: int, ratio_23: real, label_24: string, count_24: int, ratio_24: real,
      label_25: string, count_25: int, ratio_25: real, label_26: string, count_26: int, ratio_26: real,
      label_27: string, count_27: int, ratio_27: real, label_28: string}

  versions:
    columns: {os_version: string, app_version: string, engine_version: string, signature_version: string, ctime: datetime}
    policies:
      - source: devices
        query: '{os_version, app_version, engine_version, signature_version, ctime: now}'
        propagate: true
