# A database outside the cluster, the old way. Try:
#   sliceguard check examples/endpoints.yaml
#   sliceguard convert examples/endpoints.yaml
apiVersion: v1
kind: Service
metadata:
  name: db
spec:
  ports:
    - {name: sql, port: 5432}
---
apiVersion: v1
kind: Endpoints
metadata:
  name: db
subsets:
  - addresses:
      - ip: 192.0.2.10
    ports:
      - {name: sql, port: 5432}
