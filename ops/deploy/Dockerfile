# From the checkout:
#   docker build -f ops/deploy/Dockerfile -t skep .
#   docker run -d --name skep -p 127.0.0.1:8420:8420 -p 127.0.0.1:10000:10000 -v skep:/var/lib/skep skep
#   docker exec skep cat /var/lib/skep/token
FROM rust:1.100-bookworm AS build
WORKDIR /src
COPY . .
RUN ops/setup && cargo build --release --locked --workspace --bin skep && strip target/release/skep

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/skep skep
COPY --from=build /src/target/release/skep /usr/bin/skep
USER skep
ENV SKEP_HOME=/var/lib/skep
VOLUME /var/lib/skep
EXPOSE 8420 10000
ENTRYPOINT ["skep"]
CMD ["serve", "--hiveconf", "skep.http.host=0.0.0.0", "--hiveconf", "hive.server2.thrift.bind.host=0.0.0.0"]
