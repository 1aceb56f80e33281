# Prometheus rules for a source that is rebuilt once a day. docs/runbook.md says what to do when one fires.
groups:
  - name: viewtide
    rules:
      - alert: ViewtideMetricsAbsent
        expr: absent(viewtide_last_success_timestamp_seconds)
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: viewtide reports no metrics, so no other alert of its can fire

      - alert: ViewtideStale
        # A view with a weekly schedule is not stale until it is due.
        expr: time() - viewtide_last_success_timestamp_seconds > 36 * 3600 unless viewtide_due_timestamp_seconds > time()
        # A new view has no success until its first load ends.
        for: 2h
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.view }} has had no successful run for 36 hours"

      - alert: ViewtideClockAhead
        # A success in the future would keep ViewtideStale and ViewtideMissedSchedule from firing.
        expr: viewtide_last_success_timestamp_seconds - time() > 600
        labels: { severity: critical }
        annotations:
          summary: "The last success of {{ $labels.view }} is dated in the future; check its host's clock"

      - alert: ViewtideConfigInvalid
        expr: viewtide_config_valid == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The config is invalid, so serve runs nothing; its log and its page give the error

      - alert: ViewtideStuck
        expr: viewtide_stalled_seconds > 3600
        labels: { severity: warning }
        annotations:
          summary: "The run of {{ $labels.view }} has not advanced for an hour"

      - alert: ViewtideMissedSchedule
        # ViewtideSourceLate covers a view that waits for its source.
        expr: time() - viewtide_due_timestamp_seconds > 3 * 3600 unless viewtide_waiting_for_source == 1
        # Long enough for the run of a source that has just become ready.
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.view }} was due 4 hours ago or more, and no run has succeeded since"

      - alert: ViewtideFailing
        expr: viewtide_last_run_failed == 1
        # Long enough for serve's first retries.
        for: 45m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.view }} is failing; viewtide status gives the error"

      - alert: ViewtideSourceLate
        expr: max without (view, topic) (viewtide_waiting_for_source) == 1
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: ready_when has not been true for 6 hours

      - alert: ViewtideSourceStopped
        # One view may have a quiet week, so this looks at the newest of all.
        expr: |
          max without (view, topic) (viewtide_last_success_timestamp_seconds)
            - max without (view, topic) (viewtide_watermark_moved_timestamp_seconds) > 3 * 86400
        labels: { severity: warning }
        annotations:
          summary: Runs succeed, but no watermark has moved for 3 days

      - alert: ViewtideDeletesHeld
        expr: viewtide_deletes_held > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.view }} holds {{ $value }} deletes for approval"

      - alert: ViewtideUpdatesHeld
        # Held deletes stop only themselves. Held updates stop the whole view, and its runs still count as finished.
        expr: viewtide_updates_held > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.view }} holds {{ $value }} updates for approval, and sends nothing until then"

      - alert: ViewtideRowsSkipped
        expr: viewtide_rows_skipped > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.view }} has {{ $value }} rows that cannot be sent"

      - alert: ViewtideDrift
        expr: viewtide_drifted_keys > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.topic }} differs from its view in {{ $value }} keys; run viewtide verify --repair"
