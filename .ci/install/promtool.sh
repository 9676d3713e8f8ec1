#!/usr/bin/env bash
# Unpacks promtool from Debian's prometheus package into .tools/promtool. Installing it would start a server.
set -euo pipefail
prefix="$(cd "$(dirname "$0")/../.." && pwd)/.tools/promtool"

if "$prefix/promtool" --version >/dev/null 2>&1; then exit 0; fi
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
apt-get download -qq prometheus || { apt-get update -qq && apt-get download -qq prometheus; }
dpkg-deb --extract prometheus_*.deb unpacked
mkdir -p "$prefix"
mv unpacked/usr/bin/promtool "$prefix/promtool"
