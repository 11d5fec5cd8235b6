{{- if .Values.monitoring.alerts.enabled }}
{{- $ours := printf `job="%s", namespace="%s"` (include "sliceguard.name" .) .Release.Namespace }}
{{- $job := printf `job="%s"` (include "sliceguard.name" .) }}
{{- $webhooks := `name=~".+[.]sliceguard[.]io"` }}
{{- $pod := "{{ $labels.pod }}" }}
{{- $rule := "{{ $labels.rule }}" }}
{{- $namespace := "{{ $labels.namespace }}" }}
{{- $service := "{{ $labels.service }}" }}
{{- /* Two weeks, or less where a healthy certificate comes that close: it is replaced with a third of its life left. */}}
{{- $expiry := 1209600 }}
{{- if ne .Values.tls.mode "secret" }}
{{- $expiry = min $expiry (div (include "sliceguard.seconds" .Values.tls.lifetime) 6) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "sliceguard.metadata" (dict "root" . "labels" .Values.monitoring.alerts.labels) | nindent 2 }}
spec:
  groups:
    - name: sliceguard
      rules:
        - alert: SliceguardDown
          expr: absent(sliceguard_cache_in_contact{ {{- $ours -}} })
          for: 5m
          {{- $outage := eq .Values.failurePolicy "Fail" | ternary "critical" "warning" }}
          labels: {severity: {{ $outage }}}
          annotations:
            summary: No sliceguard replica is reporting metrics.
            description: With none running, writes to Services, Endpoints and EndpointSlices are {{ eq .Values.failurePolicy "Fail" | ternary "refused" "admitted unchecked" }}.
        - alert: SliceguardUnreachable
          expr: >-
            sum by (name) (
            rate(apiserver_admission_webhook_fail_open_count{ {{- $webhooks -}} }[10m]) or
            rate(apiserver_admission_webhook_rejection_count{ {{- $webhooks }}, error_type="calling_webhook_error"}[10m])
            ) > 0
          for: 15m
          labels: {severity: {{ $outage }}}
          annotations:
            summary: The API server's calls to sliceguard are failing.
            description: Check the firewall and network policies in front of port {{ .Values.ports.webhook }}, and the webhook's caBundle.
        - alert: SliceguardCacheOutOfContact
          expr: sliceguard_cache_in_contact{ {{- $ours -}} } == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A sliceguard replica has lost contact with the API server.
            description: Pod {{ $pod }} admits writes unchecked until its watches recover. Its log gives the cause.
        - alert: SliceguardCertificateExpiring
          expr: (sliceguard_certificate_expiry_timestamp_seconds{ {{- $ours -}} } > 0) - time() < {{ $expiry }}
          for: 5m
          labels: {severity: {{ $outage }}}
          annotations:
            summary: sliceguard's serving certificate has not been replaced in time.
            description: Once it expires, the API server cannot call pod {{ $pod }}.
        - alert: SliceguardSlowReviews
          expr: >-
            histogram_quantile(0.99, sum by (le, namespace, webhook) (
            rate(sliceguard_review_duration_seconds_bucket{ {{- $ours -}} }[10m]))) > 0.5
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: One review in a hundred takes sliceguard more than half a second.
            description: Writers wait for each review. Look for slow live reads or a node that is short of CPU.
        - alert: SliceguardLiveReadsFailing
          expr: sum by (namespace, pod) (rate(sliceguard_live_reads_total{ {{- $ours }}, result!="confirmed"}[10m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: sliceguard cannot confirm its findings with the API server.
            description: Pod {{ $pod }} turns unconfirmed denials into warnings and drops unconfirmed patches.
        {{- /* A burst is over in seconds, so this one does not wait. */}}
        - alert: SliceguardDenialsUnconfirmed
          expr: sum by (namespace, rule) (increase(sliceguard_findings_total{ {{- $ours }}, action="unconfirmed-deny"}[30m])) > 0
          labels: {severity: warning}
          annotations:
            summary: sliceguard admitted writes that it would have denied, because it could not confirm them in time.
            description: They broke the rule {{ $rule }}. The pods' logs name them, and `sliceguard audit -A` shows what is broken now.
        - alert: SliceguardRejectingRequests
          expr: sum by (namespace, reason) (rate(sliceguard_rejected_requests_total{ {{- $ours -}} }[10m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: sliceguard is turning requests away without reviewing them.
            description: The reason is "{{ "{{ $labels.reason }}" }}". For calls from the API server, the failure policy decides the write.
        - alert: SliceguardPanicked
          expr: increase(sliceguard_panics_total{ {{- $ours -}} }[30m]) > 0
          labels: {severity: warning}
          annotations:
            summary: sliceguard hit a bug while reviewing a write.
            description: The log of pod {{ $pod }} has the details.
        {{- if include "sliceguard.unlessFalse" (list .Values.standingFindings "enabled") }}
        {{- /*
        Every replica exports the same values, hence max. Without honorLabels, a finding's namespace and Service are
        scraped as exported_namespace and exported_service.
        */}}
        {{- $isOther := `{{ if eq $labels.namespace "(other)" }}` }}
        - alert: SliceguardServiceBroken
          expr: >-
            max by (namespace, service, rule) (label_replace(label_replace(
            sliceguard_broken_services{ {{- $job }}, rule!="no-ready-pods"},
            "namespace", "$1", "exported_namespace", "(.+)"),
            "service", "$1", "exported_service", "(.+)")) > 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: Requests to a Service fail, or reach a backend that nobody maintains.
            description: >-
              {{ $isOther }}More Services break the rule {{ $rule }} than the gauge can name. For the Services and the fixes, run
              `sliceguard audit -A`.{{ `{{ else if eq $labels.service "(none)" }}` }}An object in {{ $namespace }} breaks the rule {{ $rule }}. For the cause and the fix, run
              `sliceguard audit -n {{ $namespace }}`.{{ "{{ else }}" }}Service {{ $namespace }}/{{ $service }} breaks the rule {{ $rule }}. For the cause and the fix, run
              `sliceguard explain service/{{ $service }} -n {{ $namespace }}`.{{ "{{ end }}" }}
        {{- /* Pods crash for many reasons that other alerts page for. */}}
        - alert: SliceguardServiceHasNoReadyPods
          expr: >-
            max by (namespace, service) (label_replace(label_replace(
            sliceguard_broken_services{ {{- $job }}, rule="no-ready-pods"},
            "namespace", "$1", "exported_namespace", "(.+)"),
            "service", "$1", "exported_service", "(.+)")) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A Service that is in use has no ready pod.
            description: >-
              For the pods and their reasons, run `sliceguard {{ $isOther }}audit -A{{ "{{ else }}" }}explain service/{{ $service }} -n {{ $namespace }}{{ "{{ end }}" }}`.
        - alert: SliceguardServiceAtRisk
          expr: >-
            max by (namespace, rule) (label_replace(
            sliceguard_standing_findings{ {{- $job }}, severity="warning"},
            "namespace", "$1", "exported_namespace", "(.+)")) > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: A Service works now, but the next ordinary event can break it.
            description: >-
              Namespace {{ $namespace }} has {{ "{{ $value }}" }} finding(s) of the rule {{ $rule }}. For the Services and the fixes, run
              `sliceguard audit {{ $isOther }}-A{{ "{{ else }}" }}-n {{ $namespace }}{{ "{{ end }}" }}`.
        {{- end }}
{{- end }}
