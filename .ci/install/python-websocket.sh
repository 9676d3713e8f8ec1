#!/usr/bin/env bash
# Installs Debian's python3-websocket, for /usr/bin/python3.
set -euo pipefail

if /usr/bin/python3 -c 'import websocket' 2>/dev/null; then exit 0; fi
install() { apt-get install -y -qq --no-install-recommends python3-websocket; }
install || { apt-get update -qq && install; }
