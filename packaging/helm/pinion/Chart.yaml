apiVersion: v2
name: pinion
description: A Redis-compatible server that uses every core, alone, under Sentinel or as a cluster
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0"
