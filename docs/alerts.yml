# Prometheus alert rules for the metrics of baton ui; see monitoring.md.
groups:
  - name: baton
    rules:
      - alert: BatonJobInTrouble
        expr: baton_job_state{state=~"failed|died|overdue"} == 1
        annotations:
          summary: "The state of the job {{ $labels.name }} is {{ $labels.state }}."

      # Give each important job a rule like this, with its own name and period.
      # It also fires if the job hangs, has never succeeded, or was forgotten.
      - alert: BatonBackupTooOld
        expr: absent(time() - baton_job_last_success_timestamp_seconds{name="backup"} < 26 * 3600)
        for: 5m
        annotations:
          summary: "The job backup has not succeeded for 26 hours."

      - alert: BatonLongQueue
        expr: baton_lock_waiters > 10
        for: 10m
        annotations:
          summary: "{{ $value }} callers are waiting for {{ $labels.name }}."

      # While this fires, the rules above see old data or none.
      - alert: BatonStoreUnread
        expr: baton_store_up == 0 or absent(baton_store_up)
        for: 2m
        annotations:
          summary: "baton ui is down, or cannot read its store."
