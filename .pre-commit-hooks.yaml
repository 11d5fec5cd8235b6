- id: sliceguard
  name: sliceguard
  description: Check Services, Endpoints and EndpointSlices
  entry: sliceguard check
  language: rust
  files: \.ya?ml$
  # Helm templates cannot be read until they are rendered.
  exclude: (^|/)templates/
  # The files are judged as one set.
  require_serial: true
  # Warnings pass, and pre-commit hides the output of a hook that passes.
  verbose: true
