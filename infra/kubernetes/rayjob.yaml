# One recipe on the cluster of raycluster.yaml. Its data goes in /shared/jobs/wasp-pose/data.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: omnipose-coco
spec:
  clusterSelector: {ray.io/cluster: wasp-pose}
  entrypoint: >-
    env --chdir=/opt/wasp-pose/pipelines/omnipose-coco
    wasp-pose job --workspace wasp-pose/pipelines/omnipose-coco -- dvc repro
  runtimeEnvYAML: |
    env_vars:
      WASP_POSE_WORKERS: "8"
  submitterPodTemplate:
    metadata:
      labels: {sidecar.istio.io/inject: "false"}  # with a sidecar, this pod would never finish
    spec:
      restartPolicy: Never
      containers:
        - name: submitter
          image: wasp-pose:0.1.0
          env:
            - {name: RAY_AUTH_MODE, value: token}
            - name: RAY_AUTH_TOKEN
              valueFrom:
                secretKeyRef: {name: wasp-pose-ray, key: auth_token}
