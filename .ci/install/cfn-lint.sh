#!/usr/bin/env bash
# Installs cfn-lint from conda-forge into .tools/cfn-lint.
set -euo pipefail
prefix="$(cd "$(dirname "$0")/../.." && pwd)/.tools/cfn-lint"

if ! "$prefix/bin/python" -c 'import cfnlint' 2>/dev/null; then
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge cfn-lint
fi
