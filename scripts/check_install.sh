#!/usr/bin/env bash
# Install a wheel, and the committed checkout through git, each in a new environment elsewhere, and run the demo there.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

python3 -m pip wheel --quiet --no-deps --wheel-dir . "$checkout"
for source in ./biaslens-*.whl "git+file://$checkout"; do
  python3 -m venv env
  env/bin/pip install --quiet "$source"
  env/bin/biaslens demo | grep "“dark” causes"
  rm -rf env runs
done
