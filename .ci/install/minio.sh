#!/usr/bin/env bash
# Installs MinIO's server from conda-forge into .tools/minio.
set -euo pipefail
prefix="$(cd "$(dirname "$0")/../.." && pwd)/.tools/minio"

if [ ! -x "$prefix/bin/minio" ]; then
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge minio-server
fi
