#!/usr/bin/env bash
# Installs a built wheel, and then the last commit by its git URL, outside the checkout, and runs each.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

python3 -m venv venv
venv/bin/pip wheel --quiet --no-deps "$checkout"
for source in ./pixlane-*.whl "git+file://$checkout"; do
  venv/bin/pip install --quiet "$source"
  venv/bin/pixlane info
  venv/bin/python -c 'import pixlane as px; assert px.resize([[0.0, 2.0]], (1, 1)) == 1'
  venv/bin/pip uninstall --quiet --yes pixlane
done
