apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: prrl
spec:
  rayVersion: 2.61.0
  authOptions:
    mode: token
  enableInTreeAutoscaling: true  # without it, the cluster never grows beyond `replicas`
  autoscalerOptions:
    version: v2
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0"  # reserved for the driver
    template:
      spec:
        securityContext: &pod-security
          runAsNonRoot: true
          runAsUser: 1000
          fsGroup: 1000
        containers:
          - name: head
            image: prrl
            env: &env
              - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              - {name: RAY_USAGE_STATS_REPORT_URL, value: disabled}
              - {name: HF_HOME, value: /data/huggingface}
              - {name: PRRL_WORKER_WAIT, value: "600"}  # a new pod may have to pull the image
            resources:
              limits: {cpu: "4", memory: 32Gi}
            volumeMounts: &mounts
              - {name: data, mountPath: /data}
        volumes: &volumes
          - name: data
            persistentVolumeClaim: {claimName: prrl-data}
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 2
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          securityContext: *pod-security
          containers:
            - name: worker
              image: prrl
              env: *env
              resources:
                limits: {cpu: "4", memory: 16Gi}  # add `nvidia.com/gpu: 1` for a GPU
              volumeMounts: *mounts
          volumes: *volumes
