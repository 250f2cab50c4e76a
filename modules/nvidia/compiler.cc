#include "compiler.h"

#include <nvrtc.h>

#include <vector>

#include "context.h"
#include "disk_cache.h"

namespace rillet::cuda {
namespace {

void check(nvrtcResult result, const char* call) {
  if (result == NVRTC_SUCCESS) return;
  throw Error(ErrorCode::internal, std::string(call) + " failed: " + nvrtcGetErrorString(result));
}

void destroy(nvrtcProgram program) { nvrtcDestroyProgram(&program); }

std::string run_nvrtc(const std::string& source, const std::vector<const char*>& options) {
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "plan.cu", 0, nullptr, nullptr),
        "nvrtcCreateProgram");
  const Owned<nvrtcProgram, destroy> owner(program);
  size_t size = 0;
  if (nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data()) !=
      NVRTC_SUCCESS) {
    check(nvrtcGetProgramLogSize(program, &size), "nvrtcGetProgramLogSize");
    std::vector<char> log(size + 1);
    check(nvrtcGetProgramLog(program, log.data()), "nvrtcGetProgramLog");
    throw Error(ErrorCode::internal,
                std::string("NVRTC cannot compile a plan's kernels: ") + log.data());
  }
  check(nvrtcGetCUBINSize(program, &size), "nvrtcGetCUBINSize");
  std::string code(size, '\0');
  check(nvrtcGetCUBIN(program, code.data()), "nvrtcGetCUBIN");
  return code;
}

}  // namespace

std::string compile_for(int architecture, const std::string& source) {
  const std::string target = "--gpu-architecture=sm_" + std::to_string(architecture);
  // As on the CPU, denormals are flushed, and how a value rounds does not depend on fusion.
  const std::vector<const char*> options = {target.c_str(), "--std=c++17", "--ftz=true",
                                            "--fmad=false", "--device-as-default-execution-space"};
  int major = 0;
  int minor = 0;
  check(nvrtcVersion(&major, &minor), "nvrtcVersion");
  std::string request = std::to_string(major) + "." + std::to_string(minor);
  for (const char* option : options) request.append(" ").append(option);
  return cached_on_disk(request + "\n" + source, [&] { return run_nvrtc(source, options); });
}

}  // namespace rillet::cuda
