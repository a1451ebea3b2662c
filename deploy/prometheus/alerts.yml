groups:
  - name: hamguard
    rules:
      - alert: HamguardDown
        expr: up{job="hamguard"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "hamguard on {{ $labels.instance }} does not answer"
          description: Mail may be waiting in the mail server's queue. Check the service and its log.

      - alert: HamguardStoreDown
        expr: hamguard_store_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use the store"
          description: Mail is still scored, but its verdicts wait in memory and reports may be refused. Run hamguard doctor.

      - alert: HamguardBudgetBroken
        expr: max by (job) (hamguard_warning{code=~"(domain_)?budget_broken"})
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: More good mail is junked than the budget allows, beyond chance
          description: Check the labels under Review in the console, then retrain or roll back.

      - alert: HamguardAccountSendsSpam
        expr: max by (job) (hamguard_warning{code="outgoing_spam"})
        labels: {severity: critical}
        annotations:
          summary: An account has sent spam or passed its limit
          description: hamguard accounts list has the evidence. Change its password, and resume it.

      - alert: HamguardMailUnscored
        expr: sum by (instance) (increase(hamguard_verdicts_total{reason="unscored"}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} could not score some mail"
          description: It was passed or deferred, as policy.on_error says. Read the log and run hamguard doctor.

      - alert: HamguardWorkersDying
        expr: hamguard_worker_starts_total - hamguard_worker_starts_total offset 15m > 3
        labels: {severity: warning}
        annotations:
          summary: "Workers on {{ $labels.instance }} keep being replaced"
          description: The log gives each one's exit status. Check for a memory limit.

      - alert: HamguardVerdictsNotLogged
        expr: increase(hamguard_unlogged_verdicts_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Some verdicts of {{ $labels.instance }} will never be stored"
          description: The store fell too far behind, or refused them. They are only in the text log and cannot be searched.

      - alert: HamguardShortOfRoom
        expr: max by (instance) (hamguard_warning{code=~"stalled_clients|no_room"})
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has deferred mail for lack of memory or connections"
          description: The log names the limit, and any clients that stalled.

      - alert: HamguardSlow
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(hamguard_verdict_seconds_bucket[10m]))) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One verdict in a hundred on {{ $labels.instance }} takes over half a second"
          description: Check the machine's load, or raise listen.workers.

      - alert: HamguardNeedsAttention
        expr: max by (job, code) (hamguard_warning{code!~"(domain_)?budget_broken|outgoing_spam|not_storing|backlog_full|verdict_refused|stalled_clients|no_room"})
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "hamguard warns: {{ $labels.code }}"
          description: hamguard status and the console's overview say what to do.
