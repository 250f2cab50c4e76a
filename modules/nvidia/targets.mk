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

gpu-check: all $(GPU_WORKLOADS)
	tools/gpu_check/pack.sh $(GPU_WORKLOADS) dist/rillet-gpu-check.tar.xz
