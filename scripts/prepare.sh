#!/bin/sh
# Builds the bundle when npm packs this package or installs it from a git URL.
set -eu
npm run --silent --global=false build

# For `npm install --global <git URL>`, npm prepares a temporary clone with a second npm (marked by
# _PACOTE_NO_PREPARE_) that inherits --global. That one swaps the package's empty folder for a link to the
# clone, which is then deleted, and the install "succeeds" with nothing in it. Put the empty folder back.
installed="${npm_config_global_prefix:-}/lib/node_modules/meshhealth"
if [ -n "${_PACOTE_NO_PREPARE_:-}" ] && [ -L "$installed" ] && [ "$(cd "$installed" && pwd -P)" = "$(pwd -P)" ]; then
  rm "$installed"
  mkdir "$installed"
fi
