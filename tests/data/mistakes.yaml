# Everyday mistakes, played by tests/it/mistakes.rs, which makes the README's table of them. The verdicts are model-labelled.
# A step is the name of an object in objects.yaml, {name: merge patch} or {name: delete}.
#   pull-request  `check --before` reports the rule
#   write         the webhook warns or denies
#   helm          what it does under Helm, if that differs
#   afterwards    an Event reports the rule
#   pod-goes      the pod is deleted after the step, as the workload's controller would do
# Each is played with a number and with a name as the targetPort. With the one under `harmless-with`, all must be silent.
- mistake: Remove a Service's selector, so that its old pods keep their traffic
  given: [pod, selector-service]
  step: {selector-service: {spec: {selector: null}}}
  rule: orphaned-slice
  pull-request: true
  write: warns
  afterwards: true
- mistake: Write Endpoints for a Service that has a selector
  given: [pod, selector-service]
  step: endpoints
  rule: endpoints-ignored
  pull-request: true
  write: warns
  helm: Helm refuses
  afterwards: true
- mistake: Set `skip-mirror` before a slice replaces the Endpoints
  given: [service, endpoints]
  step: {endpoints: {metadata: {labels: &skip {endpointslice.kubernetes.io/skip-mirror: "true"}}}}
  rule: skip-mirror-premature
  pull-request: true
  write: denies
- mistake: Leave mirrored Endpoints beside the slice that replaces them
  given: [service, endpoints]
  step: slice
  rule: duplicate-slices
  pull-request: true
  write: warns
  helm: null
  afterwards: true
- mistake: Give a slice a port name that the Service lacks
  given: [service]
  step: {slice: {ports: [{name: www, port: 8080}]}}
  rule: port-mismatch
  pull-request: true
  write: warns
  afterwards: true
- mistake: Delete a Service's last slice
  given: [service, slice]
  step: {slice: delete}
  rule: no-backends
  pull-request: true
  write: warns
  afterwards: true
- mistake: Fail over in Endpoints that a slice has replaced
  given: [service, slice, {endpoints: {metadata: {labels: *skip}}}]
  step: {endpoints: {subsets: [{addresses: [{ip: 192.0.2.11}], ports: [{name: http, port: 8080}]}]}}
  rule: endpoints-ignored
  pull-request: true
  write: warns
  helm: null
  afterwards: true
- mistake: Delete Endpoints that Prometheus still scrapes through
  given: [service, slice, {endpoints: {metadata: {labels: *skip}}}, monitor]
  step: {endpoints: delete}
  rule: endpoints-still-read
  pull-request: true
  write: warns
  helm: null
  afterwards: true
- mistake: Mistype a Service's selector
  given: [deployment, selector-service]
  step: {selector-service: {spec: {selector: {app: wbe}}}}
  rule: selector-without-pods
  pull-request: true
  write: warns
  afterwards: true
- mistake: Drop a selected label from a pod template
  given: [deployment, selector-service]
  step: {deployment: {spec: {template: {metadata: {labels: {app: null}}}}}}
  rule: selector-without-pods
  pull-request: true
  write: warns
  afterwards: true
- mistake: Delete a Service's only workload
  given: [deployment, selector-service]
  step: {deployment: delete}
  rule: selector-without-pods
  pull-request: true
  afterwards: true
- mistake: Give a second workload the selected labels, under a numeric `targetPort`
  harmless-with: name
  given: [deployment, selector-service]
  step:
    deployment:
      metadata: {name: cache}
      spec:
        selector: {matchLabels: {name: cache}}
        template: {metadata: {labels: {name: cache}}, spec: {containers: [{name: cache, image: cache, ports: [{containerPort: 6379}]}]}}
  rule: selector-too-wide
  pull-request: true
  write: warns
  afterwards: true
- mistake: Rename a container port that a `targetPort` names
  harmless-with: number
  given: [deployment, selector-service]
  step: {deployment: {spec: {template: {spec: {containers: [{name: web, image: web, ports: [{name: www, containerPort: 8080}]}]}}}}}
  rule: unknown-target-port
  pull-request: true
  write: warns
  afterwards: true
- mistake: Move a container away from a numeric `targetPort`
  harmless-with: name
  given: [deployment, selector-service]
  step: {deployment: {spec: {template: {spec: {containers: [{name: web, image: web, ports: [{name: http, containerPort: 3000}]}]}}}}}
  rule: undeclared-target-port
  pull-request: true
  write: warns
  afterwards: true
- mistake: Rename a Service's port under an Ingress, route or monitor
  given: [deployment, selector-service, ingress]
  step: {selector-service: {spec: {ports: [{name: www, port: 80, targetPort: 8080}]}}}
  rule: broken-reference
  pull-request: true
  write: warns
  afterwards: true
- mistake: Delete a Service that an Ingress or a webhook needs
  given: [deployment, selector-service, ingress]
  step: {selector-service: delete}
  rule: broken-reference
  pull-request: true
  write: warns
  helm: null
  afterwards: true
- mistake: Create an Ingress for a Service that never comes
  given: []
  step: ingress
  rule: broken-reference
  afterwards: true
- mistake: Scale a workload to zero
  given: [deployment, pod, selector-service, ingress]
  step: {deployment: {spec: {replicas: 0}}}
  pod-goes: true
- mistake: Ship pods that crash or never become ready
  given: [deployment, pod, selector-service, ingress]
  step: {pod: {status: {conditions: [{type: Ready, status: "False"}]}}}
  rule: no-ready-pods
  afterwards: true
- mistake: Block the traffic with a NetworkPolicy
  given: [deployment, pod, selector-service]
  step: network-policy
- mistake: List a dead host in a hand-written slice
  given: [service, slice]
  step: {slice: {endpoints: [{addresses: [192.0.2.99]}]}}
