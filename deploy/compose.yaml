# edgefas with an MQTT broker. It needs three secrets in `.env` beside this file: see docs/install.md.
name: edgefas

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local} # This driver bounds the size of the logs.

services:
  edgefas:
    <<: *confined
    build:
      context: ..
      dockerfile: deploy/${EDGEFAS_IMAGE:-cpu}.Dockerfile
    image: edgefas:${EDGEFAS_IMAGE:-cpu}
    pull_policy: build # No image is published, so one of this name elsewhere is a stranger's.
    runtime: ${EDGEFAS_RUNTIME:-runc}
    command: [serve, --config, /etc/edgefas/site.yaml, --host, 0.0.0.0]
    env_file: .env # It also holds the cameras' passwords.
    environment:
      EDGEFAS_TOKEN: ${EDGEFAS_TOKEN:?set it in deploy/.env}
    # Docker's published ports pass by the host's firewall, so they stay on loopback.
    ports: ["127.0.0.1:8000:8000"]
    volumes:
      - ./site.yaml:/etc/edgefas/site.yaml:ro
      - data:/data
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/ready')"]
      start_period: 10m # A GPU builds its engines at the first start.
    depends_on: [broker]

  broker:
    <<: *confined
    image: eclipse-mosquitto:2.0
    user: "1883:1883"
    entrypoint: [sh, /broker.sh]
    environment:
      MQTT_PASSWORD: ${MQTT_PASSWORD:?set it in deploy/.env}
      MQTT_READER_PASSWORD: ${MQTT_READER_PASSWORD:?set it in deploy/.env}
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./broker.sh:/broker.sh:ro

volumes:
  data:
