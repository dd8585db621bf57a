# The least that runs: a broker, a topic and an alpha.
kafka:
  bootstrap_servers: localhost:9092
monitors:
  spam:
    input:
      topic: spam.scores
    target:
      alpha: 0.01
