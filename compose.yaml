# Postgres, the API and two workers, with the example shop's tools. See docs/operations.md.
# `.env` gives POSTGRES_PASSWORD, PLANFOLD_API_KEYS and the model's settings.
x-planfold: &planfold
  build: .
  env_file:
    - path: .env
      required: false
  volumes:
    - ./examples/orders:/workspace:ro
  depends_on:
    postgres:
      condition: service_healthy
  restart: unless-stopped
  # Longer than `drain_seconds`, so that the calls in flight can finish.
  stop_grace_period: 30s

x-settings: &settings
  PLANFOLD_DB: postgresql://planfold@postgres/planfold
  # Apart from the URL, so that it needs no escaping.
  PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
  PLANFOLD_TOOLS: tools.py
  PLANFOLD_HOST: 0.0.0.0
  PLANFOLD_PORT: "8000"

services:
  api:
    <<: *planfold
    command: [serve, --no-worker]
    environment:
      <<: *settings
      PLANFOLD_API_KEYS: ${PLANFOLD_API_KEYS:?Set PLANFOLD_API_KEYS to owner:key in .env}
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: *planfold
    command: [worker]
    environment:
      <<: *settings
      # The image's health check asks this port too.
      PLANFOLD_METRICS_PORT: "8000"
    deploy:
      replicas: 2

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: planfold
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that first sets up the volume listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=planfold]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  postgres:
