#!/usr/bin/env bash
# Installs Debian's Chromium, unless one is on PATH or CHROMIUM names one.
set -euo pipefail

if ! command -v "${CHROMIUM:-chromium}" >/dev/null; then
  as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium >/dev/null
fi
