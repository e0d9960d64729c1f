# AWS. From the root of the checkout, after `pip install boto3`: ray up cluster/aws.yaml
# The nodes have no public address, so run this from inside the VPC or over a VPN. Replace each CHANGE-ME.
cluster_name: prrl
auth_mode: token
max_workers: 4

provider:
  type: aws
  region: us-west-2
  use_internal_ips: true
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # reserved for the driver
    node_config: &node
      InstanceType: r7i.2xlarge
      ImageId: ami-CHANGE-ME  # Ubuntu 24.04; for GPUs, one with NVIDIA's driver
      SubnetIds: [subnet-CHANGE-ME]  # a private subnet, with a NAT gateway for pip
      # Must allow traffic within the group, and SSH from your network. Ray's default group opens SSH to all.
      SecurityGroupIds: [sg-CHANGE-ME]
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 100}}
  worker:
    min_workers: 2
    max_workers: 4
    resources: {}
    node_config:
      <<: *node
      InstanceType: m7i.2xlarge  # or g6.xlarge, for a GPU
      InstanceMarketOptions: {MarketType: spot}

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
    --constraint ~/prrl/constraints.txt ~/prrl boto3
  - grep -q prrl-env ~/.bashrc || echo 'export PATH=~/prrl-env/bin:$PATH PRRL_WORKER_WAIT=900' >> ~/.bashrc
head_setup_commands: []  # Ray's default runs a pip outside this environment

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
