# From the repository's root: docker build -f cluster/Dockerfile -t convdoc .
# One image serves the head and the GPU workers: PyPI's torch brings its own CUDA libraries.
FROM python:3.14-slim-trixie

# `ray up` copies files with rsync and reaches workers over ssh; KubeRay's probes call wget; and
# torch.compile needs a C compiler.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 ray

WORKDIR /opt/convdoc
COPY constraints.txt pyproject.toml README.md LICENSE ./
COPY convdoc convdoc
RUN pip install --no-cache-dir --constraint constraints.txt ".[all]"
COPY jobs jobs
COPY tune_spaces tune_spaces

USER 1000
# `ray up` puts the token under the image's HOME.
ENV HOME=/home/ray RAY_USAGE_STATS_ENABLED=0 RAY_AUTH_MODE=token HF_HUB_DISABLE_TELEMETRY=1
# Without this file, a Ray head asks the cloud metadata addresses about its host.
RUN mkdir /home/ray/.ray && echo '{}' > /home/ray/ray_bootstrap_config.yaml
