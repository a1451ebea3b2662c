# Merge into your own prometheus.yml. List every node: each counts only its own mail.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: hamguard
    scrape_interval: 30s
    static_configs:
      - targets: ["127.0.0.1:8025"]
