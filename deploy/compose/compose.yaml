# Drift Monitor with its own Kafka and PostgreSQL, on one machine. See docs/deployment.md.
name: drift-monitor

services:
  monitor:
    image: drift-monitor:0.1.0
    build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
    depends_on:
      kafka: {condition: service_healthy}
      postgres: {condition: service_healthy}
    environment:
      DATABASE_URL: postgresql://monitor@postgres/monitor
      # Apart from the URL, the password needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/compose/.env}
      READ_TOKEN: ${READ_TOKEN:?set it in deploy/compose/.env}
      ADMIN_TOKEN: ${ADMIN_TOKEN:?set it in deploy/compose/.env}
    ports: ["127.0.0.1:8650:8650"]
    volumes:
      - ./config.yaml:/etc/drift-monitor/config.yaml:ro
      - ${ZOO:?set it to the folder that holds zoo.yaml}:/zoo:ro
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 60s
    restart: unless-stopped

  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # A record of 64 MiB, with room for its headers. Kafka's own limit is one small batch of images.
      KAFKA_MESSAGE_MAX_BYTES: 68157440
      KAFKA_REPLICA_FETCH_MAX_BYTES: 68157440
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 15s
      start_period: 1m
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: monitor
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/compose/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=monitor]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

volumes:
  kafka:
  postgres:
