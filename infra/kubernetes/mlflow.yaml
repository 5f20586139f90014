# MLflow on PostgreSQL and S3. Reach it with `kubectl port-forward service/wasp-pose-mlflow 5000`.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: wasp-pose-postgres
spec:
  serviceName: wasp-pose-postgres
  selector:
    matchLabels: {app: wasp-pose-postgres}
  template:
    metadata:
      labels:
        app: wasp-pose-postgres
        app.kubernetes.io/part-of: wasp-pose
        sidecar.istio.io/inject: "false"
    spec:
      containers:
        - name: postgres
          image: postgres:17
          env:
            - {name: POSTGRES_DB, value: mlflow}
            - {name: POSTGRES_USER, value: mlflow}
            - {name: PGDATA, value: /var/lib/postgresql/data/mlflow}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: wasp-pose-postgres, key: password}
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=mlflow]
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
---
apiVersion: v1
kind: Service
metadata:
  name: wasp-pose-postgres
spec:
  clusterIP: None
  selector: {app: wasp-pose-postgres}
  ports:
    - port: 5432
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wasp-pose-mlflow
spec:
  selector:
    matchLabels: {app: wasp-pose-mlflow}
  template:
    metadata:
      labels:
        app: wasp-pose-mlflow
        app.kubernetes.io/part-of: wasp-pose
        sidecar.istio.io/inject: "false"
    spec:
      containers:
        - name: mlflow
          image: wasp-pose:0.1.0
          command: [mlflow, server, "--backend-store-uri=postgresql+psycopg2:///mlflow", --workers=2]
          envFrom:
            - secretRef: {name: wasp-pose-s3, optional: true}
          env:
            - {name: MLFLOW_HOST, value: 0.0.0.0}
            - name: MLFLOW_SERVER_ALLOWED_HOSTS
              value: wasp-pose-mlflow:5000,localhost:5000,127.0.0.1:5000
            - name: MLFLOW_ARTIFACTS_DESTINATION
              valueFrom:
                configMapKeyRef: {name: wasp-pose, key: MLFLOW_ARTIFACTS_DESTINATION}
            - {name: PGHOST, value: wasp-pose-postgres}
            - {name: PGUSER, value: mlflow}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: wasp-pose-postgres, key: password}
          readinessProbe:
            httpGet: {path: /health, port: 5000}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: wasp-pose-mlflow
spec:
  selector: {app: wasp-pose-mlflow}
  ports:
    - port: 5000
