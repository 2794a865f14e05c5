PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
PIP = $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint install

demo: install
	$(VENV)/bin/spaniel run

test: $(VENV)/dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(VENV)/bin/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

install: $(VENV)/compiled

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(PIP) --editable .
	touch $@

# A short mission has Numba compile its kernels, which it then keeps.
$(VENV)/compiled: $(VENV)/installed
	rm -rf $(VENV)/first-run
	$(VENV)/bin/spaniel run --time-limit 25 --json --out $(VENV)/first-run >/dev/null 2>&1 || test $$? = 1
	touch $@

$(VENV)/dev: pyproject.toml constraints.txt | $(VENV)/bin/python
	$(PIP) --no-compile --editable '.[dev,train,models,spot,ros,cluster]'
	touch $@
