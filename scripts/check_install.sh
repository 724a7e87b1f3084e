#!/usr/bin/env bash
# Installs learnlab, and uses and tests that copy in an empty folder.
#   newest: from a wheel under Python 3.12 or 3.13, with the newest dependencies
#   lowest: from a git URL under this Python, with the lowest dependencies that it declares
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export LEARNLAB_CACHE_DIR=$work/cache

python3 -m venv "$work/tools"
"$work/tools/bin/pip" install --quiet uv
uv=$work/tools/bin/uv
install() { "$uv" pip install --quiet --python "$work/env/bin/python" "$@"; }
run_tests() {
  cp -r "$repo/tests" .
  "$work/env/bin/pytest" -q --import-mode=importlib -o pythonpath=tests --disable-warnings "$@"
}
learnlab=$work/env/bin/learnlab
mkdir "$work/empty"

newest() {
  if command -v pyenv >/dev/null; then
    for folder in "$(pyenv root)"/versions/3.1[23]*/bin; do PATH=$folder:$PATH; done
  fi
  "$uv" venv --quiet --python '>=3.12,<3.14' "$work/env"
  "$uv" build --quiet --wheel --out-dir "$work/dist" "$repo"
  install "$work"/dist/*.whl pytest pytest-xdist
  cd "$work/empty"
  "$work/env/bin/python" -c 'import sys, jax; print("Python", sys.version.split()[0], "with JAX", jax.__version__)'
  "$learnlab" train
  "$learnlab" train -m dataset=quadratic optimizer.c=1,2
  test -s outputs/*/*/summary.csv
  mkdir own && cp "$repo/docs/tutorial/wave.py" own
  (cd own && "$learnlab" compare 'workloads=[wave.py]' 'optimizers=[adamw,soap]' budget=2 seeds=2 train.steps=100)
  "$learnlab" train workload=pinn train.steps=20
  XLA_FLAGS= run_tests -n 2 tests/engine/test_steps.py tests/optimizers/test_goldens.py tests/runs/test_resume.py \
    tests/engine/test_devices.py::test_a_host_with_other_data_is_refused -k 'not signal and not between'
}

lowest() {
  "$uv" venv --quiet --python "$work/tools/bin/python" "$work/env"
  install --resolution lowest-direct --requirements "$repo/pyproject.toml"
  install "learnlab @ git+file://$repo" pytest
  cd "$work/empty"
  "$learnlab" train
  "$learnlab" report run=outputs
  test -s outputs/report.html
  run_tests tests/data/test_{csv,tables,text,libsvm,image_folder}.py tests/report/test_{results,progress}.py \
    tests/report/test_report.py -m "not long and not slow"
}

case ${1:-} in
  newest | lowest) "$1" ;;
  *) echo "Usage: $0 newest|lowest" >&2 && exit 2 ;;
esac
