#!/usr/bin/env bash
# Install every dependency at the lowest version that pyproject.toml allows, in a new environment, and run the quick tests.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python3 - >"$scratch/lowest.txt" <<'PYTHON'
import re, tomllib

with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
extras = [each for name, own in project["optional-dependencies"].items() if name != "dev" for each in own]
for requirement in project["dependencies"] + extras:
    print("{}=={}".format(*re.match(r"([\w-]+)(?:\[.*\])?>=([\w.]+)", requirement).groups()))
PYTHON

python3 -m venv "$scratch/env"
"$scratch/env/bin/pip" install --quiet uv
"$scratch/env/bin/uv" pip install --python "$scratch/env" --constraint "$scratch/lowest.txt" --editable ".[dev]"
"$scratch/env/bin/pytest" -m "not hub" "$@"
