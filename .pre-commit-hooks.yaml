- id: sliceguard
  name: sliceguard
  description: Check Services, Endpoints and EndpointSlices
  entry: sliceguard check
  language: rust
  files: \.ya?ml$
  # A file that is named has to be readable, and a Helm template is not.
  exclude: (^|/)templates/
  # The files are judged as one set.
  require_serial: true
  # Findings that are not critical pass, and pre-commit hides the output of a hook that passes.
  verbose: true
