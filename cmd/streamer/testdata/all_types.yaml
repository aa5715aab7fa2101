tables:
  all_types:
    columns:
      bool: bool
      int: int
      long: long
      real: real
      small: decimal(6,2)
      medium: decimal(18,4)
      wide: decimal(38,10)
      string: string
      datetime: datetime
      date: date
      timespan: timespan
      guid: guid
      dynamic: dynamic
      binary: binary
      part: string
    partition_by: [part]
