# promtool test rules deploy/alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 5m

tests:
  - name: a healthy view beside a quiet one raises nothing
    interval: 5m
    input_series:
      - { series: 'viewtide_last_success_timestamp_seconds{view="busy"}', values: 0+300x1200 }
      - { series: 'viewtide_last_success_timestamp_seconds{view="quiet"}', values: 0+300x1200 }
      - { series: 'viewtide_watermark_moved_timestamp_seconds{view="busy"}', values: 0+300x1200 }
      - { series: 'viewtide_watermark_moved_timestamp_seconds{view="quiet"}', values: 0+0x1200 }
      - { series: 'viewtide_last_run_failed{view="busy"}', values: 1 1 1 0+0x1200 }
      - { series: 'viewtide_waiting_for_source{view="busy"}', values: 1+0x24 0+0x1200 }
      - { series: 'viewtide_deletes_held{view="busy"}', values: 0+0x1200 }
      - { series: 'viewtide_updates_held{view="busy"}', values: 0+0x1200 }
      - { series: 'viewtide_rows_skipped{view="busy"}', values: 0+0x1200 }
      - { series: 'viewtide_drifted_keys{view="busy"}', values: 0+0x1200 }
      - { series: viewtide_config_valid, values: 1 0 1+0x1200 }
      - { series: 'viewtide_stalled_seconds{view="busy"}', values: 0+300x10 0+0x1200 }
      - { series: 'viewtide_due_timestamp_seconds{view="busy"}', values: 0+0x30 604800+0x1200 }
      - { series: 'viewtide_last_success_timestamp_seconds{view="weekly"}', values: 0+0x1200 }
      - { series: 'viewtide_due_timestamp_seconds{view="weekly"}', values: 604800+0x1200 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[100h])', eval_time: 100h, exp_samples: [] }

  - name: each kind of trouble raises its alert
    interval: 5m
    input_series:
      - { series: 'viewtide_last_success_timestamp_seconds{view="stale"}', values: 0+0x1200 }
      - { series: 'viewtide_last_success_timestamp_seconds{view="t"}', values: 0+300x1200 }
      - { series: 'viewtide_watermark_moved_timestamp_seconds{view="t"}', values: 0+0x1200 }
      - { series: 'viewtide_last_run_failed{view="stale"}', values: 1+0x1200 }
      - { series: 'viewtide_waiting_for_source{view="stale"}', values: 1+0x1200 }
      - { series: 'viewtide_deletes_held{view="t"}', values: 150+0x1200 }
      - { series: 'viewtide_updates_held{view="t"}', values: 900+0x1200 }
      - { series: 'viewtide_rows_skipped{view="t"}', values: 2+0x1200 }
      - { series: 'viewtide_drifted_keys{view="t"}', values: 3+0x1200 }
    promql_expr_test:
      - expr: count by (alertname, view) (ALERTS{alertstate="firing"})
        eval_time: 100h
        exp_samples:
          - { labels: '{alertname="ViewtideStale", view="stale"}', value: 1 }
          - { labels: '{alertname="ViewtideFailing", view="stale"}', value: 1 }
          - { labels: '{alertname="ViewtideSourceLate"}', value: 1 }
          - { labels: '{alertname="ViewtideSourceStopped"}', value: 1 }
          - { labels: '{alertname="ViewtideDeletesHeld", view="t"}', value: 1 }
          - { labels: '{alertname="ViewtideUpdatesHeld", view="t"}', value: 1 }
          - { labels: '{alertname="ViewtideRowsSkipped", view="t"}', value: 1 }
          - { labels: '{alertname="ViewtideDrift", view="t"}', value: 1 }

  - name: a stuck view, an invalid config, a missed schedule and a clock that is ahead each raise their alert
    interval: 5m
    input_series:
      - { series: viewtide_config_valid, values: 0+0x60 }
      - { series: 'viewtide_stalled_seconds{view="stuck"}', values: 0+300x60 }
      - { series: 'viewtide_due_timestamp_seconds{view="missed"}', values: 0+0x60 }
      - { series: 'viewtide_waiting_for_source{view="missed"}', values: 0+0x60 }
      - { series: 'viewtide_due_timestamp_seconds{view="waiting"}', values: 0+0x60 }
      - { series: 'viewtide_waiting_for_source{view="waiting"}', values: 1+0x60 }
      - { series: 'viewtide_last_success_timestamp_seconds{view="ahead"}', values: 31536000+0x60 }
    promql_expr_test:
      - expr: count by (alertname, view) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="ViewtideConfigInvalid"}', value: 1 }
          - { labels: '{alertname="ViewtideClockAhead", view="ahead"}', value: 1 }
      - expr: count by (alertname, view) (ALERTS{alertstate="firing"})
        eval_time: 5h
        exp_samples:
          - { labels: '{alertname="ViewtideConfigInvalid"}', value: 1 }
          - { labels: '{alertname="ViewtideClockAhead", view="ahead"}', value: 1 }
          - { labels: '{alertname="ViewtideStuck", view="stuck"}', value: 1 }
          - { labels: '{alertname="ViewtideMissedSchedule", view="missed"}', value: 1 }

  - name: silence raises an alert too
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="ViewtideMetricsAbsent"}', value: 1 }
