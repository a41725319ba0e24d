#!/usr/bin/env bash
# Installs the model servers that `npm run test:servers` runs, into .servers or the folder that ROOKERY_SERVERS names.
# With the argument `node`, it installs Node 24 instead, for `npm run test:clients` and scripts/test-node-24.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$(realpath -m "${ROOKERY_SERVERS:-.servers}")

provide() {
  local folder=$root/$1 program=$2 package=$3 version=$4 build=${5-}
  if [ -x "$folder/bin/$program" ] && compgen -G "$folder/conda-meta/$package-$version[.-]*.json" >/dev/null; then
    echo "$package $version is already installed."
    return
  fi
  if ! command -v micromamba >/dev/null; then
    echo "Installing $package needs micromamba. Get it from your package manager, or as the Mamba project's" >&2
    echo "installation guide describes, put it on PATH, and run this again." >&2
    exit 1
  fi
  micromamba create --quiet --yes --prefix "$folder" --override-channels -c conda-forge "$package=$version$build"
}

if [ "${1-}" = node ]; then
  provide node node nodejs 24
else
  provide llama llama-server llama.cpp 9222 '=cpu*'
  provide ollama ollama ollama 0.24.0 '=cpu*'
fi
