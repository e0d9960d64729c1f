# From the root of the checkout: docker build -f k8s/Dockerfile -t REGISTRY/prrl:0.2.0 .
FROM python:3.14-slim

# KubeRay's health probes may call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md /src/
COPY prrl /src/prrl
COPY tune_configs /src/tune_configs
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src

RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
# Without this file, Ray queries cloud-metadata addresses even with usage statistics disabled.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled
