# The Python package's part of the Makefile. Its tools go into environments outside the checkout.
.PHONY: test-tools python test-python python-stub

ENVIRONMENTS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rillet
TEST_TOOLS := $(ENVIRONMENTS)/venv
WITH_PACKAGE := PYTHONPATH="$(CURDIR)/build/python" $(TEST_TOOLS)/bin/python

test-tools:
	@tools/install_packages.sh python3-dev python3-venv
	[ -x $(TEST_TOOLS)/bin/pip ] || python3 -m venv $(TEST_TOOLS)
	$(TEST_TOOLS)/bin/pip install --quiet -r .ci/requirements.txt

python: build/build.ninja test-tools
	cmake -B build -DRILLET_BUILD_PYTHON=ON -DPython_EXECUTABLE=$(TEST_TOOLS)/bin/python
	$(BUILD) --target rillet_python

test-python: python
	$(WITH_PACKAGE) -m pytest --quiet tests/python

python-stub: python
	$(WITH_PACKAGE) -m nanobind.stubgen -m rillet._core -o python/rillet/_core.pyi
