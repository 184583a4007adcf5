# Run with `promtool test rules relay-alerts.test.yml`. Each series has one sample a minute.
rule_files: [relay-alerts.yml]
tests:
  - name: Passing troubles raise nothing
    interval: 1m
    input_series:
      - {series: 'flagkeel_relay_start_failing{environment="busy"}', values: 1 0x90}
      - {series: 'flagkeel_relay_refused_connections_total', values: 0x5 40x85}
      - {series: 'flagkeel_relay_config_refused', values: 1x3 0x87}
      # A restart sets the count back.
      - {series: 'flagkeel_relay_unknown_keys_total', values: 3x40 0x50}
      - {series: 'flagkeel_relay_held_event_bytes{environment="busy"}', values: 9000x90}
      - {series: 'flagkeel_events_sent_total{environment="busy"}', values: 0+50x20 1000x7 1050+50x62}
      - {series: 'flagkeel_relay_held_event_bytes{environment="idle"}', values: 0x90}
      - {series: 'flagkeel_events_sent_total{environment="idle"}', values: 7x90}
      - {series: 'flagkeel_relay_refused_batches_total{environment="busy"}', values: 0x5 2x85}
      - {series: 'flagkeel_relay_needs_restart', values: 2x45 0x45}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}

  - name: Lasting ones each raise their alert
    interval: 1m
    input_series:
      - {series: 'flagkeel_relay_start_failing{environment="busy"}', values: 1x90}
      - {series: 'flagkeel_relay_refused_connections_total', values: 0+5x90}
      - {series: 'flagkeel_relay_config_refused', values: 1x90}
      - {series: 'flagkeel_relay_unknown_keys_total', values: 0x80 1x10}
      - {series: 'flagkeel_relay_held_event_bytes{environment="busy"}', values: 0+9000x90}
      - {series: 'flagkeel_events_sent_total{environment="busy"}', values: 700x90}
      - {series: 'flagkeel_relay_refused_batches_total{environment="busy"}', values: 0+2x90}
      - {series: 'flagkeel_relay_needs_restart', values: 2x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="RelayEnvironmentFailing"}', value: 1}
          - {labels: '{alertname="RelayRefusingConnections"}', value: 1}
          - {labels: '{alertname="RelayConfigRefused"}', value: 1}
          - {labels: '{alertname="RelayUnknownKey"}', value: 1}
          - {labels: '{alertname="RelayEventsStuck"}', value: 1}
          - {labels: '{alertname="RelayRefusingEvents"}', value: 1}
          - {labels: '{alertname="RelayNeedsRestart"}', value: 1}
