# Tickets with shuffled keys, \u escapes and white space.

sources:
  messy:
    kafka: {brokers: ["${KAFKA_BROKERS:-localhost:9092}"], topics: [messy]}
    table: tickets

tables:
  tickets:
    columns:
      id: long
      ts: datetime
      customer: string
      city: string
      subject: string
      url: string
      state: string
      priority: int
      amount: real
      paid: bool
      team: {type: string, from: .agent.team}
