#!/usr/bin/env bash
# Runs the tests of the library and the programs, as of the last commit, on Node 24, in a clone, since a native addon is built for one Node.
# Arguments go to vitest.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-servers.sh node
PATH=$(realpath "${ROOKERY_SERVERS:-.servers}")/node/bin:$PATH

clone=$(mktemp -d)
trap 'rm -rf "$clone"' EXIT
git -c advice.detachedHead=false clone --quiet . "$clone"
cd "$clone"

npm ci --ignore-scripts --prefer-offline
# The lockfile has version 12, for Node 20. Users on Node 24 get 13, which comes with its binaries.
npm install --no-save --ignore-scripts --prefer-offline better-sqlite3@13.2.0
npm run build
echo "Testing on Node $(node --version)"
npx vitest run "$@"
