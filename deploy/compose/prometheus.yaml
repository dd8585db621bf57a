global:
  scrape_interval: 15s

rule_files: [rules.yaml]

scrape_configs:
  - job_name: streamcp
    # Keeps streamcp's `monitor`, `group` and `deployment` if the target has labels of those names.
    honor_labels: true
    static_configs:
      - targets: ["streamcp:9464"]
