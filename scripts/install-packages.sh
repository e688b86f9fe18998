#!/bin/sh
# Installs the npm packages if any are missing. In sh, because tsx is one of them.
set -eu
cd "$(dirname "$0")/.."

# npm writes .package-lock.json last, so an interrupted install lacks it.
# The flags undo what an outer `npm install --global` or NODE_ENV=production would pass down.
if [ ! -f node_modules/.package-lock.json ] || ! npm ls --global=false --include=dev >/dev/null 2>&1; then
  echo 'Installing npm packages...' >&2
  npm ci --global=false --include=dev --ignore-scripts --no-audit --no-fund >&2
fi
