# The config that the service and model_server.py share.
name: ${STREAMCP_NAME:-streamcp}
kafka:
  bootstrap_servers: ${KAFKA_SERVERS:-localhost:9092}
monitors:
  spam:
    input:
      topic: ${SCORES_TOPIC:-spam.scores}
      group_by: [country]
      labels: {negative: [ham], positive: [spam]}
    target:
      alpha: 0.05
    recalibrate: {every: 1s}
