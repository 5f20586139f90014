# A head without a GPU, and from 0 to 8 nodes of four V100s each, as jobs need them.
# No pod takes an Istio sidecar: in a Kubeflow profile, it would refuse the steps and Ray's own nodes.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: wasp-pose
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token, secretName: wasp-pose-ray}
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 600}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: {num-cpus: "2"}  # for `prepare` while no GPU node is up
    template:
      metadata:
        labels: {app.kubernetes.io/part-of: wasp-pose, sidecar.istio.io/inject: "false"}
      spec:
        securityContext: {runAsNonRoot: true, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
        # Most drivers ignore fsGroup on a ReadWriteMany volume, which then belongs to root.
        initContainers:
          - name: own-shared-volume
            image: wasp-pose:0.1.0
            command:
              - sh
              - -c
              - setpriv --reuid=1000 --regid=1000 --clear-groups test -w /shared || chown 1000:1000 /shared
            securityContext: {runAsUser: 0, runAsNonRoot: false}
            resources:
              requests: {cpu: 100m, memory: 64Mi}
              limits: {cpu: 100m, memory: 64Mi}
            volumeMounts:
              - {name: shared, mountPath: /shared}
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
          labels: {app.kubernetes.io/part-of: wasp-pose, sidecar.istio.io/inject: "false"}
        spec:
          restartPolicy: Never  # the autoscaler never removes a pod that has restarted
          securityContext: {runAsNonRoot: true, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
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
                - {name: shared, mountPath: /shared}  # `predict --workers` reads its inputs here
                - {name: cache, mountPath: /cache}
                - {name: shared-memory, mountPath: /dev/shm}
          volumes:
            - name: shared
              persistentVolumeClaim: {claimName: wasp-pose-shared}
            - name: cache
              emptyDir: {sizeLimit: 100Gi}
            # NCCL, the loader's processes and Ray's object store all outgrow the default 64 MB.
            - name: shared-memory
              emptyDir: {medium: Memory, sizeLimit: 64Gi}
