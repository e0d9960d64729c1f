# Inputs, runs and downloaded models, at /data in every pod.
# It is in no kustomization, so that deleting a cluster or a job cannot delete your runs.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: prrl-data
spec:
  accessModes: [ReadWriteMany]  # name a storageClassName that allows this, if your default does not
  resources:
    requests:
      storage: 100Gi
