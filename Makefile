# 3.14 where it is installed, since onnxruntime has no build for 3.15. The fallback runs outside the checkout,
# where pyenv does not apply .python-version.
EXECUTABLE := -c 'import sys; print(sys.executable)'
PYTHON ?= $(shell python3.14 $(EXECUTABLE) 2>/dev/null || (cd / && python3 $(EXECUTABLE)))
VENV ?= .venv
WORKERS ?= 4
BIN := $(VENV)/bin
CORPUS ?= $(or $(VOXLATCH_CORPUS),../shared/corpus)

.PHONY: demo test lint release-check models

demo: $(VENV)/.plain
	$(BIN)/voxlatch demo

test: $(VENV)/.dev
	$(BIN)/pytest -n $(WORKERS) --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Slow, and needs root: soak, aarch64 under qemu, the installer, Home Assistant, and installing from a wheel,
# from git and with the lowest libraries that pyproject.toml allows.
release-check: $(VENV)/.training
	$(BIN)/pytest -m release

# Every shipped model, from the speech corpus: about three hours of one core. It can resume.
# See docs/how-to/develop.md.
models: $(VENV)/.training
	$(BIN)/python -m scripts.make_speaker_encoder $(CORPUS)
	$(BIN)/python -m scripts.make_phonetic_encoder $(CORPUS)
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/python -m scripts.make_models $(CORPUS)

$(VENV)/.training: $(VENV)/.dev
	$(BIN)/pip install --quiet --editable '.[training]'
	touch $@

$(VENV)/.plain: pyproject.toml
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.plain
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip install --quiet --editable '.[mic]' 2>/dev/null \
		|| echo "PyAudio needs a compiler and portaudio19-dev; the microphone's tests will be skipped."
	touch $@
