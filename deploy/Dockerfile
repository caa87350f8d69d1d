# An image with a static baton that runs as a user other than root. Build it from
# the root of the repository:
#
#   docker build -f deploy/Dockerfile -t baton .
#
# To guard a program in an image of your own, copy the one file into that:
#
#   COPY --from=baton /usr/local/bin/baton /usr/local/bin/baton

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w" -o /out/baton ./cmd/baton

# BusyBox, which is static too, has the wget that probes a gateway on loopback.
FROM busybox:1.37-musl
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/baton /usr/local/bin/baton
USER 65532:65532
ENTRYPOINT ["baton"]
