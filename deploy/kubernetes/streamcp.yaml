# The variables come from the Secret streamcp-kafka.
kafka:
  bootstrap_servers: ${KAFKA_BOOTSTRAP_SERVERS}
  security_protocol: SASL_SSL
  sasl_mechanism: SCRAM-SHA-512
  sasl_plain_username: ${KAFKA_USERNAME}
  sasl_plain_password: ${KAFKA_PASSWORD}
http:
  host: 0.0.0.0
log:
  format: json
monitors:
  spam:
    input: {topic: spam.scores}
    target: {alpha: 0.01}
