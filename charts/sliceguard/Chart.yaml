apiVersion: v2
name: sliceguard
description: An admission webhook that warns when a write would orphan or duplicate EndpointSlices
type: application
version: 0.4.0
appVersion: 0.4.0
# matchConditions are stable from 1.30. The -0 admits versions such as 1.30.2-eks-1552ad0.
kubeVersion: ">=1.30.0-0"
keywords: [admission, webhook, endpoints, endpointslice]
