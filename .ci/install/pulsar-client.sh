#!/usr/bin/env bash
# Installs Pulsar's official Python client from conda-forge into .tools/pulsar-client.
set -euo pipefail
prefix="$(cd "$(dirname "$0")/../.." && pwd)/.tools/pulsar-client"

if "$prefix/bin/python" -c 'import pulsar, fastavro, pytest, websocket' 2>/dev/null; then exit 0; fi
if ! command -v micromamba >/dev/null; then
  echo "micromamba is needed to install pulsar-client: https://mamba.readthedocs.io" >&2
  exit 1
fi
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
  python=3.11 pulsar-client=3.10.0 fastavro pytest websocket-client
