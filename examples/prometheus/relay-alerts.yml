# Alert rules for the relay's own metrics. Use them together with alerts.yml, which covers
# each environment's flags, and with your usual alert on `up == 0`.
groups:
  - name: flagkeel-relay
    rules:
      - alert: RelayEnvironmentFailing
        expr: flagkeel_relay_start_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: An environment cannot start, or cannot take its new settings. The log says why.

      - alert: RelayRefusingConnections
        expr: rate(flagkeel_relay_refused_connections_total[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Callers keep getting 503. Add replicas, or raise `limits.connections` and the limit on open files.

      - alert: RelayConfigRefused
        expr: flagkeel_relay_config_refused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The saved configuration cannot be used, so a restart would fail. The log has the mistake.

      # Most SDKs stop for good on a 401, so one may be all that there is to see.
      - alert: RelayUnknownKey
        expr: increase(flagkeel_relay_unknown_keys_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A caller got 401. If a key was just removed, put it in `accept_keys` and restart its callers.

      - alert: RelayEventsStuck
        expr: flagkeel_relay_held_event_bytes > 0 and rate(flagkeel_events_sent_total[5m]) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Events are held and none reach upstream. A restart now would lose them.

      - alert: RelayRefusingEvents
        expr: rate(flagkeel_relay_refused_batches_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Callers' events keep being refused, and are lost. Compare `heldBytes` in the status with `limits.held_event_bytes`.

      - alert: RelayNeedsRestart
        expr: flagkeel_relay_needs_restart > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: A changed setting waits for a restart. See `needsRestart` in the status.
