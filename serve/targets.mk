# The server's part of the Makefile.
.PHONY: server test-serve bench-serve soak-serve

server: build/build.ninja dependencies
	$(BUILD) --target rillet_program rillet_serve

# With TensorFlow Serving's own client, curl and Chromium.
test-serve: all test-tools
	@tools/install_packages.sh curl openssl chromium chromium-driver
	$(TEST_TOOLS)/bin/python -m pytest --quiet tests/serve

# OPTIONS=--help says more.
bench-serve: server test-tools
	@tools/install_packages.sh nghttp2-client
	$(BUILD) --target bench_serving_baseline
	$(TEST_TOOLS)/bin/python bench/serving.py $(OPTIONS)

soak-serve: server test-tools
	$(TEST_TOOLS)/bin/python bench/serving_soak.py $(OPTIONS)
