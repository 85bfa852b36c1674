# Alert rules for Prometheus. They expect the servers and sentinels in a scrape job named "pinion".
groups:
  - name: pinion
    rules:
      - alert: PinionDown
        expr: up{job="pinion"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot reach the server.
      - alert: PinionNotReady
        expr: pinion_ready{job="pinion"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The server is still loading, or has never synced with its master.
      - alert: PinionLogFailing
        expr: redis_aof_last_write_status{job="pinion"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The append-only log cannot be written, so writes are refused.
      - alert: PinionSnapshotFailing
        expr: >-
          redis_rdb_last_bgsave_status{job="pinion"} == 0
          or redis_aof_last_bgrewrite_status{job="pinion"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A snapshot or a rewrite of the log has failed. Check the disk.
      - alert: PinionMemoryNearlyFull
        expr: >-
          redis_memory_used_bytes{job="pinion"} / (redis_memory_max_bytes{job="pinion"} > 0) > 0.9
          and on (instance) redis_instance_info{job="pinion", maxmemory_policy="noeviction"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 90% of maxmemory is in use, and no key may be evicted.
      - alert: PinionConnectionsNearlyFull
        expr: redis_connected_clients{job="pinion"} / redis_config_maxclients{job="pinion"} > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 90% of maxclients are connected.
      - alert: PinionCoreSaturated
        expr: rate(pinion_core_cpu_seconds_total{job="pinion"}[5m]) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A data thread is busy over 90% of the time.
      - alert: PinionSlowCommands
        expr: delta(redis_slowlog_last_id{job="pinion"}[5m]) > 50
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 50 commands enter the slow log in five minutes. See SLOWLOG GET.
      - alert: PinionReplicaUnlinked
        expr: redis_master_link_up{job="pinion"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica has no link to its master.
      - alert: PinionCannotFailOver
        expr: pinion_safe_failover{job="pinion", state="alone"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica has every acknowledged write, so none can replace this master.
      - alert: PinionRosterOverridden
        expr: increase(pinion_roster_overrides_total{job="pinion"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A failover was forced, and acknowledged writes may have been lost.
      - alert: PinionClusterDown
        expr: >-
          redis_cluster_state{job="pinion"} == 0
          or redis_cluster_slots_fail{job="pinion"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Some slots of the cluster are not served.
      - alert: PinionSentinelMasterDown
        expr: min without (master_address, master_status) (redis_sentinel_master_status{job="pinion"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A master is down and has not been replaced.
      - alert: PinionSentinelNoQuorum
        expr: redis_sentinel_master_ckquorum_status{job="pinion"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Too few sentinels are up for a failover.
      - alert: PinionCertificateExpiring
        expr: pinion_tls_certificate_expiry_timestamp_seconds{job="pinion"} - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The TLS certificate in use expires within seven days.
