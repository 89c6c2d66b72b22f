# A gateway, workers, PostgreSQL and Redis. In this folder:
#   echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > .env
#   docker compose -f compose.cluster.yaml run --rm gateway setup
#   docker compose -f compose.cluster.yaml up -d
name: hermes-cluster

x-hermes: &hermes
  extends:
    file: compose.yaml
    service: gateway
  environment:
    HERMES_DATABASE_URL: postgresql://hermes:${POSTGRES_PASSWORD:?put it in .env}@postgres/hermes
    HERMES_REDIS_URL: redis://redis
  networks: [default, stores]
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

x-store: &store
  restart: unless-stopped
  networks: [stores]
  logging:
    driver: local

services:
  gateway: *hermes

  worker:
    <<: *hermes
    command: [worker]
    healthcheck:
      disable: true # the image's is the gateway's
    deploy:
      replicas: 2

  postgres:
    <<: *store
    image: postgres:17
    environment:
      POSTGRES_USER: hermes
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new volume listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=hermes]
      interval: 5s
      retries: 24

  redis:
    <<: *store
    image: redis:8
    command: [redis-server, --save, ""] # it carries only ids, so there is nothing to keep
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

networks:
  stores:
    internal: true

volumes:
  data:
  postgres:
