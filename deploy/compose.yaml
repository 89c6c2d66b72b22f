# One machine. In this folder:
#   docker compose run --rm gateway setup
#   docker compose up -d
name: hermes

services:
  gateway:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    stop_grace_period: 45s # running turns and deliveries get 25 s
    volumes:
      - data:/data
    environment:
      HERMES_MONITORING_PORT: "9464" # on the container's own loopback
    healthcheck:
      test: [CMD, curl, --fail-with-body, --silent, --noproxy, "*", "http://127.0.0.1:9464/healthz"]
      interval: 30s
      timeout: 20s
      start_period: 1m
    read_only: true
    tmpfs:
      - /tmp:size=256m
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Ceilings for all of the shell's commands together.
    mem_limit: 4g
    pids_limit: 2048
    logging:
      driver: local # which rotates

volumes:
  data:
