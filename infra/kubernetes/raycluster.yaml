# A head without a GPU, and from 0 to 8 nodes of four V100s each, as jobs need them.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: wasp-pose
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token, secretName: wasp-pose-ray}
  enableInTreeAutoscaling: true
  autoscalerOptions: {idleTimeoutSeconds: 600}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: {num-cpus: "2"}  # for `prepare` while no GPU node is up
    template:
      metadata:
        labels: {app.kubernetes.io/part-of: wasp-pose}
      spec:
        securityContext: {runAsNonRoot: true, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
        containers:
          - name: ray-head
            image: wasp-pose:0.1.0
            envFrom:
              - configMapRef: {name: wasp-pose}
              - secretRef: {name: wasp-pose-s3, optional: true}
            resources:
              requests: {cpu: "4", memory: 32Gi}
              limits: {cpu: "4", memory: 32Gi}
            volumeMounts:
              - {name: shared, mountPath: /shared}
              - {name: shared-memory, mountPath: /dev/shm}
        volumes:
          - name: shared
            persistentVolumeClaim: {claimName: wasp-pose-shared}
          - name: shared-memory
            emptyDir: {medium: Memory, sizeLimit: 12Gi}
  workerGroupSpecs:
    - groupName: v100
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        metadata:
          labels: {app.kubernetes.io/part-of: wasp-pose}
        spec:
          securityContext: {runAsNonRoot: true, fsGroup: 1000}
          # The label of NVIDIA's GPU feature discovery. Your cloud may have its own.
          nodeSelector: {nvidia.com/gpu.family: volta}
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: wasp-pose:0.1.0
              envFrom:
                - configMapRef: {name: wasp-pose}
                - secretRef: {name: wasp-pose-s3, optional: true}
              env:
                - {name: WASP_POSE_CACHE, value: /cache}
              resources:
                requests: {cpu: "28", memory: 160Gi, nvidia.com/gpu: "4"}
                limits: {cpu: "28", memory: 160Gi, nvidia.com/gpu: "4"}
              volumeMounts:
                - {name: cache, mountPath: /cache}
                - {name: shared-memory, mountPath: /dev/shm}
          volumes:
            - name: cache
              emptyDir: {sizeLimit: 100Gi}
            # NCCL, the loader's processes and Ray's object store all outgrow the default 64 MB.
            - name: shared-memory
              emptyDir: {medium: Memory, sizeLimit: 64Gi}
