// Opens plug-ins together, calls their function `check`, closes them, and does it all again.
//
//     plugin_host PLUGIN...
#include <dlfcn.h>

#include <chrono>
#include <cstdio>
#include <span>
#include <thread>
#include <vector>

namespace {

bool use_and_close(std::span<char*> paths, int scope) {
  std::vector<void*> plugins;
  for (const char* path : paths) {
    plugins.push_back(dlopen(path, RTLD_NOW | scope));
    if (plugins.back() == nullptr) return std::puts(dlerror()), false;
  }
  bool is_right = true;
  for (void* plugin : plugins)
    is_right = reinterpret_cast<bool (*)()>(dlsym(plugin, "check"))() && is_right;
  for (void* plugin : plugins) dlclose(plugin);
  return is_right;
}

}  // namespace

int main(int argc, char** argv) {
  // The first time, symbols are bound while each plug-in sees those before it.
  for (const int scope : {RTLD_GLOBAL, RTLD_LOCAL, RTLD_LOCAL}) {
    bool is_right = false;
    // A thread that has used a library keeps it loaded, so this one ends first.
    std::thread([&] { is_right = use_and_close(std::span(argv + 1, argc - 1), scope); }).join();
    if (!is_right) return 1;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));  // A worker may still be spinning.
  }
}
