# export POSTGRES_PASSWORD=$(openssl rand -hex 16)      keep it: the database volume remembers it
# docker compose up                                     on a GPU: docker compose --profile gpu up service-gpu
# docker compose exec service foretrace keys create
x-service: &service
  environment:
    FORETRACE_DATABASE: postgresql://foretrace@database/foretrace
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD first}
  volumes: [store:/data]
  depends_on:
    database: {condition: service_healthy}
    demo-model: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/health/ready')"]
    start_period: 90s
  stop_grace_period: 30s
  restart: unless-stopped

services:
  database:
    image: postgres:17
    environment: {POSTGRES_USER: foretrace, POSTGRES_PASSWORD: *password}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, foretrace]
      interval: 3s
      retries: 20
    restart: unless-stopped

  demo-model:
    build: {context: ., dockerfile: docker/Dockerfile, target: train}
    volumes: [store:/data]

  service:
    <<: *service
    build: {context: ., dockerfile: docker/Dockerfile, target: cpu}
    ports: ["127.0.0.1:8000:8000"]

  service-gpu:
    <<: *service
    profiles: [gpu]
    build: {context: ., dockerfile: docker/Dockerfile, target: cuda}
    ports: ["127.0.0.1:8001:8000"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

volumes:
  database:
  store:
