# A small image that runs keyway without root. Build it from the top of the repository:
#
#     docker build -f deploy/docker/Dockerfile -t keyway:0.1.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && mkdir /state

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/keyway /usr/local/bin/keyway
COPY --from=build --chown=65532:65532 /state /var/lib/keyway
USER 65532:65532
EXPOSE 8653/udp 8653/tcp 8680/tcp
ENTRYPOINT ["keyway"]
CMD ["serve", "--dns", "0.0.0.0:8653", "--http", "0.0.0.0:8680", "--state-dir", "/var/lib/keyway"]
