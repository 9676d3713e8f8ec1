#!/usr/bin/env bash
# Unpacks Debian's nats-server into .tools/nats. Installing the package would start a server.
set -euo pipefail
prefix="$(cd "$(dirname "$0")/.." && pwd)/.tools/nats"

if "$prefix/nats-server" --version >/dev/null 2>&1; then exit 0; fi
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
apt-get download -qq nats-server || { apt-get update -qq && apt-get download -qq nats-server; }
dpkg-deb --extract nats-server_*.deb unpacked
mkdir -p "$prefix"
mv unpacked/usr/sbin/nats-server "$prefix/nats-server"
