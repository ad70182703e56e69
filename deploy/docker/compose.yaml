# Consul, keyway, HAProxy and one web server, to see the parts work together. Not for production:
# this Consul keeps nothing and has no ACLs.
#
#     docker compose -f deploy/docker/compose.yaml up --build
#     curl 127.0.0.1:8000                                # through HAProxy
#     dig @127.0.0.1 -p 8653 web.service.consul SRV

services:
  consul:
    image: hashicorp/consul:1.20
    command:
      - agent
      - -dev
      - -client=0.0.0.0
      - -hcl=disable_update_check=true
      - -hcl=service { name="web" address="172.28.53.130" port=80 check { http="http://172.28.53.130/" interval="2s" } }

  web:
    image: nginx:stable-alpine
    networks:
      default:
        ipv4_address: 172.28.53.130

  keyway:
    image: keyway:0.1.0
    # keyway exits if one of its parts dies, so that it is started again.
    restart: unless-stopped
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    command: serve --consul http://consul:8500 --config /etc/keyway.toml --dns 0.0.0.0:8653 --http 0.0.0.0:8680
    volumes:
      - ../haproxy/keyway.toml:/etc/keyway.toml:ro
    ports:
      - 127.0.0.1:8653:8653/udp
      - 127.0.0.1:8653:8653/tcp
      - 127.0.0.1:8680:8680
      - 127.0.0.1:8000:8000

  haproxy:
    image: haproxy:lts-alpine
    # Its configuration looks for keyway on 127.0.0.1.
    network_mode: service:keyway
    volumes:
      - ../haproxy/keyway.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro

networks:
  default:
    ipam:
      config:
        - subnet: 172.28.53.0/24
          ip_range: 172.28.53.0/25
