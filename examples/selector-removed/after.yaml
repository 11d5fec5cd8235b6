# The Service now points outside the cluster, but its old pods' slice stays. Try:
#   sliceguard check --before examples/selector-removed/before.yaml examples/selector-removed/after.yaml
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  ports:
    - {name: http, port: 80}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: web-external
  labels:
    kubernetes.io/service-name: web
    endpointslice.kubernetes.io/managed-by: platform-team
addressType: IPv4
ports:
  - {name: http, port: 8080}
endpoints:
  - addresses: [192.0.2.10]
