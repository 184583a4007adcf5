# From the repository's root: docker build -f deploy/Dockerfile -t flagkeel .
FROM rust:1.95-bookworm AS build
# Such as "redis,expressions".
ARG FEATURES=""
WORKDIR /src
COPY . .
RUN cargo build --locked --release -p flagkeel-cli --features "$FEATURES"

# This image has no root certificates, so the relay uses its built-in ones.
FROM debian:bookworm-slim
COPY --from=build /src/target/release/flagkeel /usr/local/bin/flagkeel
RUN install -d -o 65532 -g 65532 /var/lib/flagkeel
USER 65532:65532
EXPOSE 8030
ENTRYPOINT ["/usr/local/bin/flagkeel"]
CMD ["relay", "--listen", "0.0.0.0:8030", "--cache", "/var/lib/flagkeel/flags.cache"]
