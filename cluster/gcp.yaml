# Google Cloud. From the root of the checkout, after `pip install google-api-python-client cryptography`:
# ray up cluster/gcp.yaml
# The nodes have no public address, so run this from inside the VPC or over a VPN. Replace each CHANGE-ME.
cluster_name: prrl
auth_mode: token
max_workers: 4

provider:
  type: gcp
  project_id: CHANGE-ME
  region: us-west1
  availability_zone: us-west1-a
  use_internal_ips: true
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # reserved for the driver
    node_config: &node
      machineType: n2-highmem-8
      # With no `accessConfigs` there is no public address. The subnet needs Cloud NAT for pip.
      networkInterfaces:
        - subnetwork: projects/CHANGE-ME/regions/us-west1/subnetworks/CHANGE-ME
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 100
            sourceImage: projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64
  worker:
    min_workers: 2
    max_workers: 4
    resources: {CPU: 8}
    node_config:
      <<: *node
      machineType: n2-standard-8
      scheduling:
        - preemptible: true

file_mounts:
  ~/prrl/prrl: prrl
  ~/prrl/tune_configs: tune_configs
  ~/prrl/pyproject.toml: pyproject.toml
  ~/prrl/constraints.txt: constraints.txt
  ~/prrl/README.md: README.md
rsync_exclude: ["**/__pycache__"]

setup_commands:
  # Ubuntu 24.04 has Python 3.12. uv downloads 3.14.
  - sudo apt-get update -qq && sudo apt-get -o DPkg::Lock::Timeout=600 install -y -qq python3-venv
  - python3 -m venv ~/uv-env && ~/uv-env/bin/pip install --quiet uv
  - ~/uv-env/bin/uv venv --quiet --allow-existing --python 3.14 ~/prrl-env
  - >-
    ~/uv-env/bin/uv pip install --quiet --python ~/prrl-env --reinstall-package prrl
    --constraint ~/prrl/constraints.txt ~/prrl google-api-python-client cryptography
  - grep -q prrl-env ~/.bashrc || echo 'export PATH=~/prrl-env/bin:$PATH PRRL_WORKER_WAIT=900' >> ~/.bashrc
head_setup_commands: []  # Ray's default downgrades google-api-python-client to 1.7.8

# The dashboard stays on the head's loopback; `ray dashboard` opens a tunnel to it.
head_start_ray_commands:
  - ray stop
  - >-
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
    ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - >-
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
    ray start --address=$RAY_HEAD_IP:6379
