PYTHON ?= python3
BIN := .venv/bin
OLDEST := .venv/oldest

.PHONY: study book lessons report test test-oldest bench gpu

study: .venv/installed
	$(BIN)/segaudit run data/studies/sample.yml --out out/sample

book: .venv/installed
	$(BIN)/segaudit book --out out/report

# Open the lessons in JupyterLab. Their notebooks are written once, and then hold your answers.
lessons: .venv/installed-lab
	test -e lessons || $(BIN)/segaudit lessons --out lessons
	$(BIN)/jupyter lab lessons

# Measure what the report's study files ask for and data/report lacks. It needs the datasets.
report: .venv/installed
	$(BIN)/segaudit run data/report/main/study.yml --no-book --out data/report/main
	$(BIN)/segaudit run data/report/curves/study.yml --no-book --out data/report/curves
	$(BIN)/segaudit run data/report/models/study.yml --no-book --out data/report/models
	$(BIN)/segaudit run data/report/clicks/study.yml --no-book --out data/report/clicks
	$(BIN)/segaudit run sample --no-book --out data/report/sample
	$(BIN)/python tools/readme.py

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# The tests again, with each dependency at its floor. The test tools are as new as those allow.
test-oldest: .venv/installed-dev
	$(BIN)/uv venv --clear --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip install --python $(OLDEST) --resolution lowest-direct --editable ".[dask,itk,onnx,sam-hq]"
	$(BIN)/uv pip freeze --python $(OLDEST) --exclude-editable > $(OLDEST)/floors.txt
	$(BIN)/uv pip install --python $(OLDEST) --constraint $(OLDEST)/floors.txt --editable ".[dev]"
	OMP_NUM_THREADS=1 $(OLDEST)/bin/pytest --numprocesses 2 --dist loadfile

bench: .venv/installed
	$(BIN)/python benchmarks/speed.py $(if $(ROWS),--rows $(ROWS))

gpu: .venv/installed-dev
	$(BIN)/python benchmarks/gpu.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable .
	touch $@

.venv/installed-lab: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[lab]"
	touch $@ .venv/installed

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@ .venv/installed
