# For `promtool test rules`, beside the rules of a release named sliceguard in the namespace guard.
rule_files: [alerts.json]
evaluation_interval: 1m

tests:
  - name: a critical finding fires soon, is counted once for two replicas, and ends when it is fixed
    interval: 1m
    input_series:
      - series: sliceguard_broken_services{job="sliceguard", pod="a", namespace="shop", service="db", rule="no-backends"}
        values: 3x4 stale
      - series: sliceguard_broken_services{job="sliceguard", pod="b", namespace="shop", service="db", rule="no-backends"}
        values: 3x4 0
    alert_rule_test:
      - {eval_time: 1m, alertname: SliceguardServiceBroken}
      - eval_time: 2m
        alertname: SliceguardServiceBroken
        exp_alerts: &broken
          - exp_labels: {namespace: shop, service: db, rule: no-backends, severity: critical}
            exp_annotations:
              summary: Requests to a Service fail, or reach a backend that nobody maintains.
              description: Service shop/db breaks the rule no-backends. For the cause and the fix, run `sliceguard explain service/db -n shop`.
      - {eval_time: 5m, alertname: SliceguardServiceBroken}

  - name: a Service with no ready pod pages nobody, and has a slower alert
    interval: 1m
    input_series:
      - series: sliceguard_broken_services{job="sliceguard", namespace="shop", service="web", rule="no-ready-pods"}
        values: 1x20
    alert_rule_test:
      - {eval_time: 14m, alertname: SliceguardServiceHasNoReadyPods}
      - {eval_time: 15m, alertname: SliceguardServiceBroken}
      - eval_time: 15m
        alertname: SliceguardServiceHasNoReadyPods
        exp_alerts:
          - exp_labels: {namespace: shop, service: web, severity: warning}
            exp_annotations:
              summary: A Service that is in use has no ready pod.
              description: For the pods and their reasons, run `sliceguard explain service/web -n shop`.

  - name: without honorLabels the alert is the same
    interval: 1m
    input_series:
      - series: sliceguard_broken_services{job="sliceguard", namespace="guard", service="sliceguard", exported_namespace="shop", exported_service="db", rule="no-backends"}
        values: 3x4
    alert_rule_test:
      - {eval_time: 2m, alertname: SliceguardServiceBroken, exp_alerts: *broken}

  - name: the Services that the gauge cannot name fire too
    interval: 1m
    input_series:
      - series: sliceguard_broken_services{job="sliceguard", namespace="(other)", service="(other)", rule="no-backends"}
        values: 40x4
    alert_rule_test:
      - eval_time: 2m
        alertname: SliceguardServiceBroken
        exp_alerts:
          - exp_labels: {namespace: (other), service: (other), rule: no-backends, severity: critical}
            exp_annotations:
              summary: Requests to a Service fail, or reach a backend that nobody maintains.
              description: More Services break the rule no-backends than the gauge can name. For the Services and the fixes, run `sliceguard audit -A`.

  - name: a route with no grant has no Service to name
    interval: 1m
    input_series:
      - series: sliceguard_broken_services{job="sliceguard", namespace="edge", service="(none)", rule="broken-reference"}
        values: 1x4
    alert_rule_test:
      - eval_time: 2m
        alertname: SliceguardServiceBroken
        exp_alerts:
          - exp_labels: {namespace: edge, service: (none), rule: broken-reference, severity: critical}
            exp_annotations:
              summary: Requests to a Service fail, or reach a backend that nobody maintains.
              description: An object in edge breaks the rule broken-reference. For the cause and the fix, run `sliceguard audit -n edge`.

  - name: a warning waits for an hour, and info never fires
    interval: 1m
    input_series:
      - series: sliceguard_standing_findings{job="sliceguard", namespace="(other)", rule="duplicate-slices", severity="warning"}
        values: 40x70
      - series: sliceguard_standing_findings{job="sliceguard", namespace="shop", rule="endpoints-deprecated", severity="info"}
        values: 1x70
    alert_rule_test:
      - {eval_time: 59m, alertname: SliceguardServiceAtRisk}
      - {eval_time: 60m, alertname: SliceguardServiceBroken}
      - eval_time: 60m
        alertname: SliceguardServiceAtRisk
        exp_alerts:
          - exp_labels: {namespace: (other), rule: duplicate-slices, severity: warning}
            exp_annotations:
              summary: A Service works now, but the next ordinary event can break it.
              description: Namespace (other) has 40 finding(s) of the rule duplicate-slices. For the Services and the fixes, run `sliceguard audit -A`.

  - name: one unconfirmed denial between two scrapes fires at once, and confirmed ones do not
    interval: 1m
    input_series:
      - series: sliceguard_findings_total{job="sliceguard", namespace="guard", pod="a", rule="skip-mirror-premature", action="unconfirmed-deny"}
        values: 0x4 1x40
      - series: sliceguard_findings_total{job="sliceguard", namespace="guard", pod="a", rule="stale-owner", action="deny"}
        values: 0+5x45
    alert_rule_test:
      - {eval_time: 4m, alertname: SliceguardDenialsUnconfirmed}
      - eval_time: 5m
        alertname: SliceguardDenialsUnconfirmed
        exp_alerts:
          - exp_labels: {namespace: guard, rule: skip-mirror-premature, severity: warning}
            exp_annotations:
              summary: sliceguard admitted writes that it would have denied, because it could not confirm them in time.
              description: They broke the rule skip-mirror-premature. The pods' logs name them, and `sliceguard audit -A` shows what is broken now.
      - {eval_time: 40m, alertname: SliceguardDenialsUnconfirmed}
