telemetry:
  enabled: false
nux:
  enabled: false
# A sensor leaves a tick every few seconds.
retention:
  sensor:
    purge_after_days:
      skipped: 1
run_coordinator:
  module: dagster.core.run_coordinator
  class: QueuedRunCoordinator
  config:
    dequeue_interval_seconds: 1
