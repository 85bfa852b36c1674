# From the top of the repository: docker build -f packaging/docker/Dockerfile -t pinion .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p pinion-server -p pinion-tools

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libssl3 \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --system --user-group --uid 999 --home-dir /data pinion \
    && install -d -o pinion -g pinion /data
COPY --from=build /source/target/release/pinion-server /source/target/release/pinion /usr/local/bin/
COPY packaging/docker/entrypoint /usr/local/bin/pinion-entrypoint
USER pinion
WORKDIR /data
VOLUME /data
EXPOSE 6379
# A server or a sentinel. For another port or for TLS, put the options in PINION_PING_OPTIONS.
HEALTHCHECK CMD pinion ping $PINION_PING_OPTIONS || pinion ping 127.0.0.1:26379
ENTRYPOINT ["pinion-entrypoint"]
