---
# FACEWIRE_HOST=gate.example.org docker compose --file deploy/compose.yml up --detach
name: facewire
services:
  sink:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        BASE_IMAGE: ${FACEWIRE_BASE_IMAGE:-python:3.14-slim}
    image: facewire-sink
    pull_policy: build
    command:
      - sink
      - --http=0.0.0.0:8000
      - --listen=0.0.0.0:5555
      - --advertise=${FACEWIRE_HOST:?set it to the name or IPv4 address at which nodes and browsers reach this machine}:5555
    environment:
      TZ: ${TZ:-UTC}
    ports:
      - "8000:8000"
      - "5555:5555"
    volumes:
      - site:/data
    restart: unless-stopped
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
volumes:
  site:
