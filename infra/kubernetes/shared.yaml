# What all pods share. Create the secrets first: see docs/cluster.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: wasp-pose
data:
  MLFLOW_TRACKING_URI: http://wasp-pose-mlflow:5000
  MLFLOW_ARTIFACTS_DESTINATION: s3://YOUR-BUCKET/mlflow
  WASP_POSE_STORAGE: s3://YOUR-BUCKET/ray
  WASP_POSE_WORKSPACES: /shared/jobs
  WASP_POSE_GPUS_PER_WORKER: "1"
  WASP_POSE_MAX_WORKERS: "8"
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: wasp-pose-shared
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 500Gi
---
# Ray and MLflow answer only pods of this namespace, and KubeRay's operator.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: wasp-pose
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/part-of, operator: In, values: [wasp-pose]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector: {}
          podSelector:
            matchLabels:
              app.kubernetes.io/component: kuberay-operator
