# Your own machines, on a private network. From the root of the checkout: ray up cluster/own-machines.yaml
# Each needs SSH, rsync, and python3.14 with venv, at the same patch release (`uv python install 3.14` provides it).
cluster_name: prrl
auth_mode: token

provider:
  type: local
  head_ip: 10.0.0.1  # change these
  worker_ips: [10.0.0.2]
auth:
  ssh_user: ubuntu  # and these
  ssh_private_key: ~/.ssh/id_ed25519

file_mounts:
  ~/prrl/prrl: prrl
  ~/prrl/tune_configs: tune_configs
  ~/prrl/pyproject.toml: pyproject.toml
  ~/prrl/constraints.txt: constraints.txt
  ~/prrl/README.md: README.md
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - python3.14 -m venv ~/prrl-env
  - ~/prrl-env/bin/python -m pip install --quiet --constraint ~/prrl/constraints.txt ~/prrl
  - grep -q prrl-env ~/.bashrc || echo 'export PATH=~/prrl-env/bin:$PATH' >> ~/.bashrc

# The dashboard stays on the head's loopback; `ray dashboard` opens a tunnel to it.
head_start_ray_commands:
  - ray stop
  # Ray's default autoscaler (v2) never starts a worker with the local provider.
  - >-
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled RAY_enable_autoscaler_v2=0
    ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - >-
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
    ray start --address=$RAY_HEAD_IP:6379
