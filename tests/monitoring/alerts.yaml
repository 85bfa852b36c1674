# For `promtool test rules`. The instance "sick" must raise every alert, and "well" none.
rule_files: [../../packaging/helm/pinion/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - series: 'up{job="pinion", instance="sick"}'
        values: 0x30
      - series: 'up{job="pinion", instance="well"}'
        values: 1x30
      - series: 'pinion_ready{job="pinion", instance="sick"}'
        values: 0x30
      - series: 'pinion_ready{job="pinion", instance="well"}'
        values: 0x5 1x25
      - series: 'redis_aof_last_write_status{job="pinion", instance="sick"}'
        values: 0x30
      - series: 'redis_aof_last_write_status{job="pinion", instance="well"}'
        values: 1x30
      - series: 'redis_rdb_last_bgsave_status{job="pinion", instance="sick"}'
        values: 1x30
      - series: 'redis_rdb_last_bgsave_status{job="pinion", instance="well"}'
        values: 1x30
      - series: 'redis_aof_last_bgrewrite_status{job="pinion", instance="sick"}'
        values: 0x30
      - series: 'redis_aof_last_bgrewrite_status{job="pinion", instance="well"}'
        values: 1x30
      - series: 'redis_memory_used_bytes{job="pinion", instance="sick"}'
        values: 95x30
      - series: 'redis_memory_used_bytes{job="pinion", instance="well"}'
        values: 95x30
      - series: 'redis_memory_max_bytes{job="pinion", instance="sick"}'
        values: 100x30
      - series: 'redis_memory_max_bytes{job="pinion", instance="well"}'
        values: 100x30
      - series: 'redis_instance_info{job="pinion", instance="sick", maxmemory_policy="noeviction"}'
        values: 1x30
      - series: 'redis_instance_info{job="pinion", instance="well", maxmemory_policy="allkeys-lru"}'
        values: 1x30
      - series: 'redis_connected_clients{job="pinion", instance="sick"}'
        values: 95x30
      - series: 'redis_connected_clients{job="pinion", instance="well"}'
        values: 50x30
      - series: 'redis_config_maxclients{job="pinion", instance="sick"}'
        values: 100x30
      - series: 'redis_config_maxclients{job="pinion", instance="well"}'
        values: 100x30
      - series: 'pinion_core_cpu_seconds_total{job="pinion", instance="sick", core="0"}'
        values: 0+59x30
      - series: 'pinion_core_cpu_seconds_total{job="pinion", instance="well", core="0"}'
        values: 0+30x30
      - series: 'redis_slowlog_last_id{job="pinion", instance="sick"}'
        values: 0+20x30
      - series: 'redis_slowlog_last_id{job="pinion", instance="well"}'
        values: 0+1x30
      - series: 'redis_master_link_up{job="pinion", instance="sick"}'
        values: 0x30
      - series: 'redis_master_link_up{job="pinion", instance="well"}'
        values: 1x28 0x2
      - series: 'pinion_safe_failover{job="pinion", instance="sick", state="alone"}'
        values: 1x30
      - series: 'pinion_safe_failover{job="pinion", instance="well", state="alone"}'
        values: 0x30
      - series: 'pinion_roster_overrides_total{job="pinion", instance="sick"}'
        values: 0x25 1x5
      - series: 'pinion_roster_overrides_total{job="pinion", instance="well"}'
        values: 1x30
      - series: 'redis_cluster_state{job="pinion", instance="sick"}'
        values: 1x30
      - series: 'redis_cluster_state{job="pinion", instance="well"}'
        values: 1x30
      - series: 'redis_cluster_slots_fail{job="pinion", instance="sick"}'
        values: 9x30
      - series: 'redis_cluster_slots_fail{job="pinion", instance="well"}'
        values: 0x30
      - series: 'redis_sentinel_master_status{job="pinion", instance="sick", master_status="odown"}'
        values: 0x30
      - series: 'redis_sentinel_master_status{job="pinion", instance="well", master_status="ok"}'
        values: 1x30
      - series: 'redis_sentinel_master_ckquorum_status{job="pinion", instance="sick"}'
        values: 0x30
      - series: 'redis_sentinel_master_ckquorum_status{job="pinion", instance="well"}'
        values: 1x30
      - series: 'pinion_tls_certificate_expiry_timestamp_seconds{job="pinion", instance="sick"}'
        values: 86400x30
      - series: 'pinion_tls_certificate_expiry_timestamp_seconds{job="pinion", instance="well"}'
        values: 2592000x30
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="PinionDown", instance="sick"}', value: 1}
          - {labels: '{alertname="PinionNotReady", instance="sick"}', value: 1}
          - {labels: '{alertname="PinionLogFailing", instance="sick"}', value: 1}
          - {labels: '{alertname="PinionSnapshotFailing", instance="sick"}', value: 1}
          - {labels: '{alertname="PinionMemoryNearlyFull", instance="sick"}', value: 1}
          - {labels: '{alertname="PinionConnectionsNearlyFull", instance="sick"}', value: 1}
          - {labels: '{alertname="PinionCoreSaturated", instance="sick"}', value: 1}
          - {labels: '{alertname="PinionSlowCommands", instance="sick"}', value: 1}
          - {labels: '{alertname="PinionReplicaUnlinked", instance="sick"}', value: 1}
          - {labels: '{alertname="PinionCannotFailOver", instance="sick"}', value: 1}
          - {labels: '{alertname="PinionRosterOverridden", instance="sick"}', value: 1}
          - {labels: '{alertname="PinionClusterDown", instance="sick"}', value: 1}
          - {labels: '{alertname="PinionSentinelMasterDown", instance="sick"}', value: 1}
          - {labels: '{alertname="PinionSentinelNoQuorum", instance="sick"}', value: 1}
          - {labels: '{alertname="PinionCertificateExpiring", instance="sick"}', value: 1}
