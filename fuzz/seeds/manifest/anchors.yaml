# a comment
apiVersion: v1
kind: Endpoints
metadata: &m {name: web, labels: {a: 'no'}}
subsets:
- &s
  addresses: [{ip: 192.0.2.1, hostname: a}]
  ports:
  - port: 80 # http
- <<: *s
---
kind: ConfigMap
data:
  a: |
    text
...
