#!/usr/bin/env bash
# Unpacks DynamoDB Local, from the npm package in which AWS ships it, into .tools/dynamodb-local.
set -euo pipefail
prefix="$(cd "$(dirname "$0")/../.." && pwd)/.tools/dynamodb-local"

# The test starts it from a Java source file, which takes a JDK.
if ! command -v javac >/dev/null; then
  apt-get update -qq
  apt-get install -y -qq --no-install-recommends default-jdk-headless
fi
if [ -f "$prefix/DynamoDBLocal.jar" ]; then exit 0; fi
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
tar -xzf "$(npm pack --silent amplify-dynamodb-simulator@2.9.30)"
rm -rf "$prefix"
mkdir -p "$(dirname "$prefix")"
mv package/emulator "$prefix"
