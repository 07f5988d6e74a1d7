# docs/deploy/containers.md says how to run this image.

FROM docker.io/library/rust:1.95-slim-bookworm AS build
ARG PROFILE=release
# The cluster feature's etcd client is generated from protobuf files, which import those in libprotobuf-dev.
RUN apt-get update && apt-get install --yes --no-install-recommends protobuf-compiler libprotobuf-dev
WORKDIR /source
COPY . .
# Linked statically, so that the image needs no other file. `cargo rustc` gives the flag to the binary alone;
# in RUSTFLAGS it would break the procedural macros.
RUN cargo rustc --locked --profile "$PROFILE" --features cluster --bin technocore-chat -- \
        -C target-feature=+crt-static -C strip=debuginfo \
    && install -D target/*/technocore-chat /image/technocore-chat \
    && install --directory --mode 0700 /image/volume/data

FROM scratch
COPY --from=build /image/technocore-chat /usr/local/bin/technocore-chat
# A new named volume takes this directory's owner.
COPY --from=build --chown=65532:65532 /image/volume/ /
# For a team, run it with `--env CHAT_AUDIENCE=team`, which raises the limits and keeps idle data.
ENV CHAT_AUDIENCE=public CHAT_ROOT=/data CHAT_LISTEN=0.0.0.0:8080 PATH=/usr/local/bin
USER 65532:65532
VOLUME /data
EXPOSE 8080
# Readiness, so that a container that cannot store writes shows as unhealthy.
HEALTHCHECK --interval=15s --timeout=10s --start-period=60s CMD ["technocore-chat", "health", "--ready"]
ENTRYPOINT ["technocore-chat"]
