# For `promtool test rules`: a sick server fires every alert, and a healthy one fires none.
rule_files: [../../../docs/deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="technocore-chat", instance="sick"}', values: 0x30}
      - {series: 'chat_ready{instance="sick"}', values: 0x30}
      - {series: 'chat_requests_total{instance="sick", route="/rooms", status="200"}', values: 0+980x30}
      - {series: 'chat_requests_total{instance="sick", route="/r/{room}", status="503"}', values: 0+20x30}
      - {series: 'chat_read_failures_total{instance="sick"}', values: 0+1x30}
      - {series: 'chat_checkpoint_timestamp_seconds{instance="sick"}', values: 0x30}
      - {series: 'chat_commit_duration_seconds_bucket{instance="sick", le="0.25"}', values: 0+90x30}
      - {series: 'chat_commit_duration_seconds_bucket{instance="sick", le="1"}', values: 0+100x30}
      - {series: 'chat_commit_duration_seconds_bucket{instance="sick", le="+Inf"}', values: 0+100x30}
      - {series: 'chat_disk_free_bytes{instance="sick"}', values: 50000000000-500000000x30}
      - {series: 'chat_cap_used{instance="sick", cap="rooms"}', values: 95x30}
      - {series: 'chat_cap_limit{instance="sick", cap="rooms"}', values: 100x30}
      - {series: 'chat_cluster_primary{instance="sick"}', values: 1x30}
      - {series: 'chat_cluster_copies{instance="sick"}', values: 1x30}
      - {series: 'chat_cluster_lag_records{instance="sick"}', values: 500x30}
      - {series: 'chat_cluster_trim_age_seconds{instance="sick"}', values: 0+60x30}
      - {series: 'chat_cluster_primary{job="leaderless", instance="standby"}', values: 0x30}

      - {series: 'chat_cluster_primary{job="led", instance="well"}', values: 1x30}
      - {series: 'chat_cluster_primary{job="led", instance="standby"}', values: 0x30}
      - {series: 'chat_cluster_copies{job="led", instance="well"}', values: 2x30}
      - {series: 'chat_cluster_lag_records{job="led", instance="standby"}', values: 3x30}
      - {series: 'chat_cluster_trim_age_seconds{job="led", instance="well"}', values: 240x30}
      - {series: 'up{job="technocore-chat", instance="well"}', values: 1x30}
      - {series: 'chat_ready{instance="well"}', values: 1x30}
      - {series: 'chat_requests_total{instance="well", route="/rooms", status="429"}', values: 0+995x30}
      - {series: 'chat_requests_total{instance="well", route="/r/{room}", status="503"}', values: 0+5x30}
      - {series: 'chat_read_failures_total{instance="well"}', values: 3x30}
      - {series: 'chat_checkpoint_timestamp_seconds{instance="well"}', values: 0+60x30}
      - {series: 'chat_commit_duration_seconds_bucket{instance="well", le="0.25"}', values: 0+100x30}
      - {series: 'chat_commit_duration_seconds_bucket{instance="well", le="+Inf"}', values: 0+100x30}
      - {series: 'chat_disk_free_bytes{instance="well"}', values: 50000000000-1000000x30}
      - {series: 'chat_cap_used{instance="well", cap="cache_bytes"}', values: 100x30}
      - {series: 'chat_cap_limit{instance="well", cap="cache_bytes"}', values: 100x30}
    promql_expr_test:
      - expr: count by (instance) (count by (instance, alertname) (ALERTS{alertstate="firing", instance!=""}))
        eval_time: 30m
        exp_samples: [{labels: '{instance="sick"}', value: 11}]
      - expr: count by (job) (ALERTS{alertstate="firing", alertname="ChatNoPrimary"})
        eval_time: 30m
        exp_samples: [{labels: '{job="leaderless"}', value: 1}]
