# docker build -t registry.example.com/boxgate:0.1.0 .
#
# The runtime image needs glibc (no older than the build image's), libgcc and CA roots.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12:nonroot

FROM ${BUILD_IMAGE} AS build
# `dev` builds much sooner, and runs much slower.
ARG PROFILE=release
WORKDIR /src
COPY . .
RUN cargo build --locked --profile "$PROFILE" --bins \
 && mkdir /out \
 && cp target/*/boxgate target/*/boxgate-controller /out \
 && rm -r target

FROM ${RUNTIME_IMAGE}
COPY --from=build /out/ /usr/bin/
COPY LICENSE /usr/share/doc/boxgate/LICENSE
USER 65532:65532
ENV STATE_DIR=none
EXPOSE 4000
ENTRYPOINT ["/usr/bin/boxgate"]
