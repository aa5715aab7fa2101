# Kafka, a shop's events, and streamer on the repository's config.yaml. See docs/deploying.md.
#
#   docker compose up                         http://localhost:9464, with the token look-at-the-demo
#   docker compose --profile monitoring up    also Grafana at http://localhost:3000
#
# Kafka, Prometheus and Grafana ask for no password here, so every port is published on loopback alone.
name: streamer

services:
  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: CONTAINERS://kafka:19092,HOST://kafka:9092,CONTROLLER://kafka:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: 24
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  producer:
    build: ..
    command: [produce, --brokers, "kafka:19092", --topic, shop, --rate, "${EVENTS_PER_SECOND:-200}"]
    depends_on: {kafka: {condition: service_healthy}}
    restart: on-failure

  streamer:
    build: ..
    command: [run]
    # It must be able to write to ./data. On Linux, if `id -u` is not 1000, set STREAMER_USER in .env.
    user: ${STREAMER_USER:-1000:1000}
    working_dir: /repository
    environment:
      KAFKA_BROKERS: kafka:19092
      STREAMER_INCLUDE: deploy/compose.settings.yaml
      VIEWER_TOKEN: ${VIEWER_TOKEN:-look-at-the-demo}
      XDG_CACHE_HOME: /data/cache
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      # The folder, not the file: many editors save by replacing a file, which a file's mount does not follow.
      - ..:/repository:ro
      - ./data:/data
    depends_on: {kafka: {condition: service_healthy}}
    # Open batches have 25 seconds to commit.
    stop_grace_period: 40s

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_PATHS_PROVISIONING: /grafana/provisioning
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /grafana/dashboards/streamer.json
    ports: ["127.0.0.1:3000:3000"]
    volumes: ["./grafana:/grafana:ro"]
    depends_on: [prometheus]

volumes:
  kafka:
  prometheus:
