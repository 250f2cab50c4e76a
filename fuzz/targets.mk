.PHONY: fuzz test-damaged

# Runs each fuzzer until its first finding, or for SECONDS. OPTIONS go to libFuzzer. Leaks are looked
# for once, at the end, since the library's caches would set off a search after most inputs.
FUZZERS := data files json models ops
SECONDS := 600
FUZZING := build-sanitize/fuzzing
fuzz: build-sanitize/build.ninja
	cmake --build --preset sanitize --parallel $(shell nproc) --target $(FUZZERS:%=fuzz_%)
	for name in $(FUZZERS); do \
	  build-sanitize/bin/fuzz_$$name --seeds $(FUZZING)/$$name && \
	  build-sanitize/bin/fuzz_$$name $(FUZZING)/$$name -artifact_prefix=$(FUZZING)/$$name- \
	    -max_total_time=$(SECONDS) -max_len=32768 -timeout=20 -malloc_limit_mb=256 -detect_leaks=0 \
	    -print_funcs=0 $(OPTIONS) || exit 1; \
	done

# Runs damaged copies of the models in FOLDERS. OPTIONS=--help says more.
test-damaged: build/build.ninja
	$(BUILD) --target bin/rillet
	fuzz/damage_models.py $(FOLDERS) $(OPTIONS)
