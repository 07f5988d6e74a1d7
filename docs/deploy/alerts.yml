# Prometheus alert rules for a scrape job named technocore-chat. docs/operations.md says what to do about each.
groups:
  - name: technocore-chat
    rules:
      - alert: ChatDown
        expr: up{job="technocore-chat"} == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "The server does not answer, or the scrape's token is wrong."}

      - alert: ChatCannotStore
        expr: chat_ready == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "Writes cannot be stored."}

      - alert: ChatServerErrors
        expr: >
          sum without (route, status) (rate(chat_requests_total{status=~"5.."}[5m]))
          / sum without (route, status) (rate(chat_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Over 1% of requests get a 5xx."}

      - alert: ChatUnreadableData
        expr: increase(chat_read_failures_total[15m]) > 0
        labels: {severity: page}
        annotations: {summary: "A room or a note could not be read from disk."}

      - alert: ChatCheckpointBehind
        expr: time() - chat_checkpoint_timestamp_seconds > 60
        for: 5m
        labels: {severity: warn}
        annotations: {summary: "Writes have waited over a minute for a checkpoint."}

      - alert: ChatSlowCommits
        expr: histogram_quantile(0.99, rate(chat_commit_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warn}
        annotations: {summary: "One commit in a hundred takes over 250 ms."}

      - alert: ChatDiskFilling
        expr: chat_disk_free_bytes < 2 ^ 30 or predict_linear(chat_disk_free_bytes[1h], 6 * 3600) < 0
        for: 15m
        labels: {severity: warn}
        annotations: {summary: "The data volume has under 1 GiB free, or will be full in six hours."}

      # The cache and the table of clients make their own room, so it is normal for them to be full.
      - alert: ChatCapNearlyReached
        expr: chat_cap_used{cap!~"cache_bytes|clients"} / chat_cap_limit > 0.9
        for: 10m
        labels: {severity: warn}
        annotations: {summary: "Over 90% of the cap on {{ $labels.cap }} is in use."}

      # Only a cluster's members have these metrics. A job is taken to be one cluster.
      - alert: ChatNoPrimary
        expr: max by (job) (chat_cluster_primary) == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "No host of the cluster takes writes."}

      - alert: ChatOneCopy
        expr: chat_cluster_copies < 2 and chat_cluster_primary == 1
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Only the primary has the data, so losing it would lose answered writes."}

      - alert: ChatEtcdNotTrimmed
        expr: chat_cluster_trim_age_seconds > 900
        labels: {severity: warn}
        annotations: {summary: "The primary cannot trim or compact etcd, whose quota will fill."}

      - alert: ChatStandbyBehind
        expr: chat_cluster_lag_records > 100
        for: 5m
        labels: {severity: warn}
        annotations: {summary: "A standby does not keep up with the log."}
