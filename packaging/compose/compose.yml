# A trial stack, without passwords: its ports are published on loopback only.
#
#   docker compose -f packaging/compose/compose.yml up --build
#
# Then copy CSV or JSON Lines files into packaging/compose/inbox, and open the status page
# (http://127.0.0.1:9780), Grafana (port 3000) or Prometheus (port 9090).
name: tailsift

services:
  tailsift:
    build:
      context: ../..
      dockerfile: packaging/Containerfile
    depends_on: [kafka]
    restart: on-failure
    ports: ["127.0.0.1:9780:9780"]
    volumes:
      - ./tailsift.toml:/etc/tailsift/tailsift.toml:ro
      - ./inbox:/srv/inbox:ro

  kafka:
    image: apache/kafka:4.0.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_LISTENERS: STACK://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: STACK://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: STACK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      # Transactions need these on a cluster of fewer than three brokers.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1

  prometheus:
    image: prom/prometheus:v2.53.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../dashboards/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:11.6.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /usr/share/tailsift/dashboards/overview.json
    volumes:
      - ../../dashboards:/usr/share/tailsift/dashboards:ro
      - ../../dashboards/provisioning/dashboards.yml:/etc/grafana/provisioning/dashboards/tailsift.yml:ro
      - ../../dashboards/provisioning/datasources.yml:/etc/grafana/provisioning/datasources/tailsift.yml:ro
