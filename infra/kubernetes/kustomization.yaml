# `kubectl apply -k infra/kubernetes` starts the standing parts. rayjob.yaml is applied by itself.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [shared.yaml, mlflow.yaml, raycluster.yaml]
images:
  - {name: wasp-pose, newName: YOUR-REGISTRY/wasp-pose}
