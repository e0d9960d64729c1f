# One run on a temporary cluster: kubectl apply -k k8s/job
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../cluster, rayjob.yaml]
# The job takes the RayCluster's spec. The RayCluster itself is then left out.
replacements:
  - source: {kind: RayCluster, fieldPath: spec}
    targets:
      - select: {kind: RayJob}
        fieldPaths: [spec.rayClusterSpec]
        options: {create: true}
patches:
  - target: {kind: RayCluster}
    patch: |-
      - op: add
        path: /metadata/annotations
        value: {config.kubernetes.io/local-config: "true"}
