FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -tags disable_grpc_modules \
    -ldflags "-s -w -X streamer/internal/version.release=$VERSION" -o out/streamer ./cmd/streamer

# CA certificates, /tmp and a user; no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /src/out/streamer /usr/local/bin/streamer
USER 65532:65532
WORKDIR /home/nonroot
EXPOSE 9464
ENTRYPOINT ["streamer"]
CMD ["run", "-c", "/etc/streamer/config.yaml"]
