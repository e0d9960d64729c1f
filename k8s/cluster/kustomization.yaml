# A standing cluster: kubectl apply -k k8s/cluster
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [raycluster.yaml]
images:
  - name: prrl
    newName: registry.example.com/prrl  # where you pushed k8s/Dockerfile's image
    newTag: 0.2.0
