# Nine cluster nodes, and two spare ones to grow with; docs/guides/docker.md shows how to join them.
# No port is published: clients are sent to the containers' own addresses, which this network and a
# Linux host can reach.
name: pinion-cluster

x-node: &node
  extends: {file: base.yaml, service: pinion}
  command: [--cluster-enabled, "yes", --cluster-node-timeout, "5000", --threads, "2"]

services:
  node-1:
    <<: *node
    networks: {default: {ipv4_address: 172.28.2.11}}
    volumes: ["node-1:/data"]
  node-2:
    <<: *node
    networks: {default: {ipv4_address: 172.28.2.12}}
    volumes: ["node-2:/data"]
  node-3:
    <<: *node
    networks: {default: {ipv4_address: 172.28.2.13}}
    volumes: ["node-3:/data"]
  node-4:
    <<: *node
    networks: {default: {ipv4_address: 172.28.2.14}}
    volumes: ["node-4:/data"]
  node-5:
    <<: *node
    networks: {default: {ipv4_address: 172.28.2.15}}
    volumes: ["node-5:/data"]
  node-6:
    <<: *node
    networks: {default: {ipv4_address: 172.28.2.16}}
    volumes: ["node-6:/data"]
  node-7:
    <<: *node
    networks: {default: {ipv4_address: 172.28.2.17}}
    volumes: ["node-7:/data"]
  node-8:
    <<: *node
    networks: {default: {ipv4_address: 172.28.2.18}}
    volumes: ["node-8:/data"]
  node-9:
    <<: *node
    networks: {default: {ipv4_address: 172.28.2.19}}
    volumes: ["node-9:/data"]
  spare-1:
    <<: *node
    networks: {default: {ipv4_address: 172.28.2.21}}
    volumes: ["spare-1:/data"]
  spare-2:
    <<: *node
    networks: {default: {ipv4_address: 172.28.2.22}}
    volumes: ["spare-2:/data"]

networks:
  default:
    ipam:
      # Containers with no fixed address get one from the upper half.
      config: [{subnet: 172.28.2.0/24, ip_range: 172.28.2.128/25}]

volumes:
  node-1:
  node-2:
  node-3:
  node-4:
  node-5:
  node-6:
  node-7:
  node-8:
  node-9:
  spare-1:
  spare-2:
