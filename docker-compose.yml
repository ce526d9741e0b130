# Copy .env.example to .env, fill it in, and run `docker compose up --detach --build`. See docs/deployment.md.
name: kubevitals

x-environment: &environment
  DATABASE_URL: postgres://kubevitals@postgres:5432/kubevitals
  # Outside the URL, a password needs no escaping.
  PGPASSWORD: &password ${POSTGRES_PASSWORD:?set it in .env to the output of 'openssl rand -hex 32'}
  REDIS_URL: redis://redis:6379/0
  SECRET_KEY: ${SECRET_KEY:?set it in .env to the output of 'openssl rand -hex 32'}
  EMAIL_URL: ${EMAIL_URL:-smtp://mailpit:1025}
  KUBEVITALS_ALERT_TO: ${KUBEVITALS_ALERT_TO:?set it in .env to the addresses that get the alarms}
  KUBEVITALS_BASE_URL: ${KUBEVITALS_BASE_URL:-http://127.0.0.1:${WEB_PORT:-8000}}

x-service: &service
  restart: unless-stopped
  logging:
    driver: local

x-kubevitals: &kubevitals
  <<: *service
  build: .
  # As the kubeconfig's owner, so that the file can stay at mode 0600.
  user: ${KUBECONFIG_UID:?set it in .env to the output of 'id -u'}:10001
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file:
    - {path: .env, required: false}
  environment: *environment
  volumes:
    # A folder, because a mounted file stops following edits once an editor replaces it.
    - &config ./config:/etc/kubevitals:ro
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-doctor: &doctor
  interval: 60s
  timeout: 50s
  retries: 2
  start_period: 60s

services:
  migrate:
    <<: *kubevitals
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *kubevitals
    command: [web, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:${WEB_PORT:-8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=5)"]
      interval: 15s
      timeout: 10s
      start_period: 30s

  worker:
    <<: *kubevitals
    command: [worker, --queue, polls]
    environment:
      <<: *environment
      KUBECONFIG: /run/kubeconfig
    volumes:
      - *config
      - type: bind
        source: ${KUBECONFIG_FILE:?set it in .env to the path of a kubeconfig}
        target: /run/kubeconfig
        read_only: true
        bind: {create_host_path: false}
    healthcheck:
      <<: *doctor
      test: [CMD, kubevitals, doctor, polls]

  # A worker of its own, so that slow polls can't delay mail.
  mailer:
    <<: *kubevitals
    command: [worker, --queue, mail, --threads, "4"]
    healthcheck:
      <<: *doctor
      test: [CMD, kubevitals, doctor, alerts]

  beat:
    <<: *kubevitals
    command: [beat]
    healthcheck:
      <<: *doctor
      test: [CMD, kubevitals, doctor, broker]

  postgres:
    <<: *service
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: kubevitals
      POSTGRES_DB: kubevitals
      POSTGRES_PASSWORD: *password
    shm_size: 256mb
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that runs during the first set-up answers on its socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, kubevitals]
      interval: 5s
      start_period: 60s

  # It holds only nudges to the workers, so it saves nothing.
  redis:
    <<: *service
    image: redis:7-alpine
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, -p, "6379", ping]
      interval: 5s

  mailpit:
    <<: *service
    image: axllent/mailpit:v1.27
    environment:
      MP_DATABASE: /data/mailpit.db
    ports: ["127.0.0.1:${MAILPIT_PORT:-8025}:8025"]
    volumes: ["mailpit:/data"]
    healthcheck:
      test: [CMD, /mailpit, readyz]
      interval: 15s

volumes:
  postgres:
  mailpit:
