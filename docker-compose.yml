x-everloop: &everloop
  build: .
  init: true
  restart: unless-stopped
  # Longer than EVERLOOP_DRAIN_SECONDS, so that a stop hands sends over before the kill.
  stop_grace_period: 30s
  depends_on:
    postgres:
      condition: service_healthy
  volumes:
    # The API and the workers must see the same workspaces.
    - data:/data
  environment:
    EVERLOOP_API_KEY: ${EVERLOOP_API_KEY:?set EVERLOOP_API_KEY to a long random string}
    EVERLOOP_DATABASE_URL: postgres://everloop@postgres/everloop
    PGPASSWORD: ${POSTGRES_PASSWORD:-everloop}
    EVERLOOP_SECRET_KEY:
    EVERLOOP_MODEL:
    EVERLOOP_OUTBOUND_ALLOW:
    EVERLOOP_WORKSPACE:
    EVERLOOP_WORKSPACE_NETWORK:
    ANTHROPIC_API_KEY:
    OPENAI_API_KEY:
    OPENAI_BASE_URL:

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: everloop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-everloop}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that initialises a new volume listens on its socket only.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "everloop"]
      interval: 2s
      retries: 30

  api:
    <<: *everloop
    command: ["serve", "--host", "0.0.0.0", "--no-worker"]
    ports:
      - "127.0.0.1:8000:8000"

  worker:
    <<: *everloop
    command: ["worker"]
    healthcheck:
      disable: true

volumes:
  data:
  postgres:
