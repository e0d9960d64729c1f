apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: prrl-clean
spec:
  entrypoint: prrl clean /data/corpus.jsonl -o /data/run --address auto --resume
  backoffLimit: 3  # if the head is lost, a new cluster resumes from the checkpoint
  shutdownAfterJobFinishes: true
