# MLflow on PostgreSQL and S3, reachable from this machine only. See docs/cluster.md.
name: wasp-pose
services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_DB: mlflow
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
    restart: unless-stopped

  mlflow:
    image: wasp-pose:0.1.0
    build: {context: .., dockerfile: infra/Dockerfile}
    command: [mlflow, server, "--backend-store-uri=postgresql+psycopg2:///mlflow", --workers=2]
    environment:
      MLFLOW_HOST: 0.0.0.0
      MLFLOW_SERVER_ALLOWED_HOSTS: localhost:5000,127.0.0.1:5000
      MLFLOW_ARTIFACTS_DESTINATION: ${MLFLOW_ARTIFACTS_DESTINATION:?name an S3 URL}
      PGHOST: postgres
      PGUSER: mlflow
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
      # These pass through from your shell, if it has them.
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
      AWS_DEFAULT_REGION:
      AWS_ENDPOINT_URL:
    ports:
      - 127.0.0.1:5000:5000
    depends_on:
      postgres: {condition: service_healthy}
    restart: unless-stopped

volumes:
  postgres:
