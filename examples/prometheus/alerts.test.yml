# Run with `promtool test rules alerts.test.yml`. Each series has one sample a minute.
rule_files: [alerts.yml]
tests:
  - name: Passing troubles raise nothing
    interval: 1m
    input_series:
      - {series: 'flagkeel_has_data{job="shop", instance="a"}', values: 0 1x30}
      - {series: 'flagkeel_stale_seconds{job="shop", instance="a"}', values: 0+30x19 0x10}
      - {series: 'flagkeel_fingerprint{job="shop", instance="a"}', values: 7x5 8x25}
      - {series: 'flagkeel_fingerprint{job="shop", instance="b"}', values: 7x7 8x23}
      - {series: 'flagkeel_fingerprint{job="shop", instance="c"}', values: 0x30}
      - {series: 'flagkeel_fingerprint{job="shop", instance="d", environment="test"}', values: 9x30}
      - {series: 'flagkeel_default_reads_total{job="shop", error="flag_not_found"}', values: 0 3x30}
      - {series: 'flagkeel_undecodable_items{job="shop"}', values: 1x2 0x28}
      - {series: 'flagkeel_source_parked{job="shop", source="streaming"}', values: 1x5 0x25}
      - {series: 'flagkeel_store_failing{job="shop", operation="write"}', values: 1x2 0x28}
      - {series: 'flagkeel_big_segments_available{job="shop"}', values: 0x2 1x28}
      - {series: 'flagkeel_overrides{job="shop"}', values: 1x30}
      - {series: 'flagkeel_events_dropped_total{job="shop"}', values: 4x30}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: Lasting ones each raise their alert
    interval: 1m
    input_series:
      - {series: 'flagkeel_has_data{job="shop", instance="a"}', values: 1x250}
      - {series: 'flagkeel_has_data{job="shop", instance="b"}', values: 0x250}
      - {series: 'flagkeel_stale_seconds{job="shop", instance="a"}', values: 0+60x250}
      - {series: 'flagkeel_stale_seconds{job="shop", instance="b"}', values: 0+60x250}
      - {series: 'flagkeel_fingerprint{job="shop", instance="a"}', values: 281474976710654x250}
      - {series: 'flagkeel_fingerprint{job="shop", instance="c"}', values: 281474976710655x250}
      - {series: 'flagkeel_default_reads_total{job="shop", error="wrong_type"}', values: 0+9x250}
      - {series: 'flagkeel_default_reads_total{job="shop", error="client_not_ready"}', values: 0+9x250}
      - {series: 'flagkeel_undecodable_items{job="shop"}', values: 1x250}
      - {series: 'flagkeel_source_parked{job="shop", source="streaming"}', values: 1x245 0 1x5}
      - {series: 'flagkeel_store_failing{job="shop", operation="write"}', values: 1x250}
      - {series: 'flagkeel_big_segments_available{job="shop", instance="a"}', values: 0x250}
      - {series: 'flagkeel_big_segments_stale{job="shop", instance="b"}', values: 1x250}
      - {series: 'flagkeel_overrides{job="shop"}', values: 1x250}
      - {series: 'flagkeel_events_dropped_total{job="shop"}', values: 0x245 6x5}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 250m
        exp_samples:
          - {labels: '{alertname="FlagsMissing"}', value: 1}
          - {labels: '{alertname="FlagsStale"}', value: 1}
          - {labels: '{alertname="FlagsDisagree"}', value: 1}
          - {labels: '{alertname="FlagReadsFailing"}', value: 1}
          - {labels: '{alertname="FlagUndecodable"}', value: 1}
          - {labels: '{alertname="FlagSourceParked"}', value: 1}
          - {labels: '{alertname="FlagStoreFailing"}', value: 1}
          - {labels: '{alertname="BigSegmentsUnreliable"}', value: 2}
          - {labels: '{alertname="FlagOverrideLeftOn"}', value: 1}
          - {labels: '{alertname="FlagEventsDropped"}', value: 1}
