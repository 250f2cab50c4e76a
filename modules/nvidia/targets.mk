# The CUDA back end's part of the Makefile. Both targets need the CUDA toolkit, but no GPU.
.PHONY: test-cuda gpu-check

# The benchmark's models with weights that compress, made once for each version of their script.
GPU_WORKLOADS := $(ENVIRONMENTS)/gpu-workloads/$(firstword $(shell sha256sum bench/workloads.py))
$(GPU_WORKLOADS): | test-tools
	rm -rf $(dir $@)
	TF_CPP_MIN_LOG_LEVEL=2 $(TEST_TOOLS)/bin/python bench/workloads.py $@.partial --repeating
	mv $@.partial $@

test-cuda: all $(GPU_WORKLOADS)
	tests/cuda/check.sh $(TEST_TOOLS)/bin/python $(GPU_WORKLOADS)

# Packs the checks for a machine with a GPU, and tries them on the emulator. OPTIONS=--help says more.
gpu-check: build/build.ninja $(GPU_WORKLOADS)
	$(BUILD) --target rillet_program cuda_tests
	tools/gpu_check/pack.sh $(GPU_WORKLOADS) dist/rillet-gpu-check.tar.xz
	tools/gpu_check/rehearse.sh $(TEST_TOOLS)/bin/python dist/rillet-gpu-check.tar.xz \
	  build/lib/libemulated_cuda.so $(OPTIONS)
