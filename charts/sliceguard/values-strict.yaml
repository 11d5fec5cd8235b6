# For a cluster that has moved to EndpointSlices and should stay there. Try it with config.mode=warn first.
config:
  rules:
    # Refuses new Endpoints. Those that exist can still be updated.
    endpoints-deprecated: deny
    # Refuses Endpoints that would be mirrored beside hand-written slices, even in a `helm rollback` or a GitOps revert.
    skip-mirror-required: deny
  # Whoever writes an object can set its labels and annotations, so none of them may soften a denial. List the
  # operators and restore tools that must keep working under exempt.users.
  neverDenyLabels: []
  restoreLabels: []
  overrides:
    namespaceLabel: false
    annotation: false
