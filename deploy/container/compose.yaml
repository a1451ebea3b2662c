# hamguard for a mail server on the same host: a milter, spamd and the console, on the host's loopback only.
name: hamguard

services:
  hamguard:
    build:
      context: ../..
      dockerfile: deploy/container/Dockerfile
    environment:
      HAMGUARD_LISTEN__MILTER: "0.0.0.0:10030"
      HAMGUARD_LISTEN__SPAMD: "0.0.0.0:7830"
      HAMGUARD_LISTEN__HTTP: "0.0.0.0:8025"
      # Published ports reach the container from the gateway of the network below.
      HAMGUARD_LISTEN__NETWORKS: '["127.0.0.0/8", "172.30.25.0/24"]'
      HAMGUARD_FEEDBACK__SPOOL: /var/spool/hamguard
    ports:
      - "127.0.0.1:10030:10030"
      - "127.0.0.1:7830:7830"
      - "127.0.0.1:8025:8025"
    volumes:
      - state:/var/lib/hamguard
      - /var/spool/hamguard:/var/spool/hamguard
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8025/healthz')"]
      start_period: 60s
    init: true
    restart: unless-stopped
    stop_grace_period: 90s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

networks:
  default:
    ipam:
      config:
        - subnet: 172.30.25.0/24

volumes:
  state:
