# From the root of the checkout:
#   docker build --file deploy/Dockerfile --tag gale:0.1.0 .
#   docker build --file deploy/Dockerfile --tag gale-etcd:0.1.0 --target etcd .
#
# Debian keeps only the newest build of a package, so a pinned one would soon not install.
# hadolint global ignore=DL3008

FROM rust:1.95.0-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --locked --release --package gale \
    && install -D target/release/gale /out/gale

FROM chrislusf/seaweedfs:4.18 AS seaweedfs

FROM debian:12.12-slim AS base
# curl is for Compose's health checks, and tini reaps what `shell` components leave behind.
RUN apt-get update \
    && apt-get upgrade --yes \
    && apt-get install --yes --no-install-recommends ca-certificates curl tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-log-init --home-dir /var/lib/gale --shell /usr/sbin/nologin gale \
    && install --directory --owner gale --group gale /var/lib/gale /data
WORKDIR /data

FROM base AS etcd
RUN apt-get update \
    && apt-get install --yes --no-install-recommends etcd-client etcd-server \
    && rm -rf /var/lib/apt/lists/*
USER 10001:10001
ENTRYPOINT ["tini", "--", "etcd"]

FROM base AS s3
COPY --from=seaweedfs /usr/bin/weed /usr/local/bin/
USER 10001:10001
ENTRYPOINT ["tini", "--", "weed"]

# It has no compilers: guests are built where `gale submit` runs.
FROM base AS gale
COPY --from=build /out/gale /usr/local/bin/
USER 10001:10001
EXPOSE 6627
ENTRYPOINT ["tini", "--", "gale"]
CMD ["--help"]
