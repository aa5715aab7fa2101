#!/usr/bin/env bash
# Builds a static binary for each target, as a .tar.gz and for Linux also as a .deb. Needs Go, git and dpkg-deb.
#
#   deploy/release.sh                Linux and macOS, amd64 and arm64
#   deploy/release.sh linux/amd64    only the targets given
#
# VERSION defaults to the commit's tag, else to its time and hash. DIST, where the files go, defaults to dist/ in the clone.
set -euo pipefail
umask 022
root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${DIST:=$root/dist}"
dist=$(cd "$DIST" && pwd)
cd "$root"

[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
version=${VERSION:-$(git describe --tags --exact-match 2>/dev/null || TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M%S --format=0.0.0-%cd.%h)}
version=${version#v}
if ! [[ $version =~ ^[0-9][0-9A-Za-z.+-]*$ ]]; then
  echo "The version is \"$version\"; set VERSION to one such as 1.2.0 or 1.2.0-rc.1." >&2
  exit 2
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CGO_ENABLED=0
# The tag leaves out Google Cloud Storage's gRPC client, which streamer does not use.
flags=(-trimpath -tags disable_grpc_modules -ldflags "-s -w -X streamer/internal/version.release=$version")
manual=(README.md CHANGELOG.md CONTRIBUTING.md config.yaml docs examples deploy)

mkdir "$work/completions" "$work/manual"
go build "${flags[@]}" -o "$work/native" ./cmd/streamer
for shell in bash zsh fish; do
  "$work/native" completion $shell >"$work/completions/streamer.$shell"
done
git ls-files -z "${manual[@]}" | tar -c --null -T - -f - | tar -x -f - -C "$work/manual" # only what is committed: no lake, no .env

# deb BINARY ARCH
deb() {
  local tree="$work/deb-$2" package="streamer_${version}_$2.deb"
  mkdir -p "$tree"/{DEBIAN,etc/streamer,usr/bin,lib/systemd/system} "$tree"/usr/share/{doc,bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d}
  cp "$1" "$tree/usr/bin/streamer"
  cp deploy/systemd/streamer.service "$tree/lib/systemd/system/"
  cp "$work/completions/streamer.bash" "$tree/usr/share/bash-completion/completions/streamer"
  cp "$work/completions/streamer.zsh" "$tree/usr/share/zsh/vendor-completions/_streamer"
  cp "$work/completions/streamer.fish" "$tree/usr/share/fish/vendor_completions.d/"
  cp -R "$work/manual" "$tree/usr/share/doc/streamer"
  cp deploy/debian/{postinst,prerm} "$tree/DEBIAN/"
  # To dpkg it is ~ that puts a pre-release before its release.
  cat >"$tree/DEBIAN/control" <<CONTROL
Package: streamer
Version: $(tr - '~' <<<"$version")
Architecture: $2
Maintainer: ${MAINTAINER:-The streamer project}
Installed-Size: $(du -sk "$tree" | cut -f1)
Depends: adduser
Recommends: ca-certificates
Section: database
Priority: optional
Description: Kafka and Event Hubs topics into Parquet and Delta tables
 Tables and jq policies are declared in YAML. Each batch lands in all its
 derived tables in one commit, exactly once.
CONTROL
  dpkg-deb --root-owner-group -Zgzip --build "$tree" "$dist/$package" >/dev/null
  made+=("$package")
}

made=()
for target in "$@"; do
  os=${target%/*} arch=${target#*/}
  name="streamer_${version}_${os}_$arch"
  echo "Building $name" >&2
  cp -R "$work/manual" "$work/$name"
  cp -R "$work/completions" "$work/$name/"
  GOOS=$os GOARCH=$arch go build "${flags[@]}" -o "$work/$name/streamer" ./cmd/streamer
  tar -czf "$dist/$name.tar.gz" -C "$work" "$name"
  made+=("$name.tar.gz")
  [ "$os" != linux ] || deb "$work/$name/streamer" "$arch"
done
cd "$dist"
shasum -a 256 "${made[@]}" | tee SHA256SUMS
