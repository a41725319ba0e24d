# Postgres, two workers and the dashboard. See docs/fleet.md.
name: rookery

x-rookery: &rookery
  build: .
  init: true
  restart: unless-stopped

x-ledger: &ledger
  ROOKERY_LEDGER: postgres://rookery:${POSTGRES_PASSWORD:?set it to letters and digits, as from openssl rand -hex 24}@postgres/rookery

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: rookery
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    volumes:
      - ledger:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the image first runs a server that listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, rookery]
      interval: 2s
      retries: 30

  worker:
    <<: *rookery
    command: [worker, --config, examples/fleet/agents.js]
    environment:
      <<: *ledger
      OPENAI_API_KEY: ${OPENAI_API_KEY:?set it to the key of your model server}
      OPENAI_BASE_URL:
      ROOKERY_MODEL:
    depends_on:
      postgres:
        condition: service_healthy
    deploy:
      replicas: 2
    # Longer than a worker's drain.
    stop_grace_period: 35s

  dashboard:
    <<: *rookery
    # It does not make a ledger, so on the first start it restarts until a worker has.
    command: [dashboard, --host, 0.0.0.0, --port, "7665"]
    environment:
      <<: *ledger
      ROOKERY_DASHBOARD_TOKEN: ${ROOKERY_DASHBOARD_TOKEN:?set it to 16 or more letters and digits}
    depends_on:
      - worker
    ports:
      - 127.0.0.1:7665:7665

volumes:
  ledger:
