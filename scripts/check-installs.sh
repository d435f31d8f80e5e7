#!/usr/bin/env bash
# Installs primezeta into an environment of its own and runs tests there. Too slow for CI.
#
#   scripts/check-installs.sh lowest FOLDER [TEST...]   every lower bound in pyproject.toml, exactly
#   scripts/check-installs.sh pinned FOLDER [TEST...]   requirements.txt, to try another Python
#   scripts/check-installs.sh beside FOLDER [TEST...]   next to the torch that FOLDER already has
#
# FOLDER is a virtual environment, made with $PYTHON (python3) if it is missing and kept for the
# next run. `lowest` needs the oldest Python that pyproject.toml allows.
set -euo pipefail

[[ $# -ge 2 && $1 =~ ^(lowest|pinned|beside)$ ]] || { sed -n '2,9s/^# \?//p' "$0" >&2; exit 2; }
mode=$1
[ -x "$2/bin/python" ] || "${PYTHON:-python3}" -m venv "$2"
PATH="$(cd "$2/bin" && pwd):$PATH"
shift 2
cd "$(dirname "$0")/.."
unset PYTHONPATH

install() { python -m pip install --quiet "$@"; }
torch_version() { python -c 'import importlib.metadata as m; print(m.version("torch"))'; }

lower_bounds() {
    python - <<'END'
import re, tomllib

with open("pyproject.toml", "rb") as file:
    declared = tomllib.load(file)
extras = declared["project"]["optional-dependencies"]
del extras["dev"]
lists = declared["build-system"]["requires"], declared["project"]["dependencies"], *extras.values()
for requirement in sum(lists, []):
    print(re.sub(r">=([^,;]+)[^;]*", r"==\1", requirement))
END
}

case $mode in
lowest) install --requirement <(lower_bounds) ;;
pinned) install --requirement requirements.txt ;;
esac
before=$(torch_version)
install --editable '.[transformers,study,slurm]' build hatchling jsonschema pytest
[ "$(torch_version)" = "$before" ] || { echo "torch $before was replaced" >&2; exit 1; }
python -m pip check
echo "$(python --version), torch $before"

primezeta --help >/dev/null
python -m pytest "$@"
