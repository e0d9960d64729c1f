"""The Ray entry points that users import: `local_ray.connect`, and the selector on RLlib."""
