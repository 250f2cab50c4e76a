// Prints docs/ops.md from the registry.
#include <algorithm>
#include <iostream>
#include <map>

#include "ops/support/common.h"

namespace {

constexpr const char* kLeftOut =
    R"(
These of TensorFlow 2.22's CPU ops are left out.

| Family | Why |
|---|---|
| `PyFunc`, `GeneratorDataset` | They call Python code, which no file holds |
| Collectives, `Send`, `Recv`, remote calls, TPU, DTensor, the tf.data service, staging )"
    R"(areas, barriers, accumulators | They join processes or devices. Rillet has [data )"
    R"(parallelism](distributed.md) of its own |
| Savers of datasets and iterators, snapshots, `MatchingFiles`, SQL, LMDB, debugger dumps | A model [writes and lists no files](safety.md) |
| `Xla*` other than those below | They run only under XLA, and today's exports use `XlaCallModule` |
| `Quantized*`, `Uniform*` | Their integer kernels are not written yet |
| Boosted trees, SDCA, k-means, word2vec | They belong to estimators and tutorials that TensorFlow has dropped |
| `TensorArray` before V3, `Stack`, `Batch*` decompositions, `Experimental*` datasets, )"
    R"(`StatefulUniform` and its kin | Later ops have replaced them |
| CSR matrices, `TensorMap*`, `*CountSparseOutput`, protocol buffers, glimpses, matrix roots )"
    R"(and logarithms, binomial, Sobol and parameterised truncated draws, `UnicodeScript`, )"
    R"(mutexes, CSV and sampling datasets | Models seldom hold them, and they are not written )"
    R"(yet |
)";

using rillet::OpDef;

const char* gradient_of(const OpDef& def) {
  if (!def.gradient) return "";
  const auto* rule = def.gradient.target<void (*)(rillet::Backprop&)>();
  return rule != nullptr && *rule == rillet::ops::no_gradient ? "none flows" : "yes";
}

std::string names_of(const std::vector<rillet::ArgDef>& args) {
  std::vector<std::string> names;
  names.reserve(args.size());
  for (const rillet::ArgDef& arg : args)
    names.push_back(arg.name + (arg.is_type_list || !arg.count.empty() ? "..." : ""));
  return rillet::join(names);
}

std::string as_cell(const std::string& text) {
  std::string cell;
  for (const char letter : text) cell += letter == '|' ? "\\|" : std::string(1, letter);
  return cell;
}

}  // namespace

int main() {
  std::map<std::string, std::vector<const OpDef*>> families;
  size_t count = 0;
  for (const OpDef* def : rillet::all_ops()) {
    if (def->name.starts_with('_')) continue;  // Rillet's own, which no file contains.
    families[def->family].push_back(def);
    ++count;
  }
  std::cout
      << "# Ops\n\nRillet has these " << count
      << " TensorFlow ops, each with TensorFlow's attributes. Any of them can be applied with\n"
         "`call` or `operation`. Where the last column is empty, differentiating through the op is "
         "an error.\n"
         "`make docs` generates this page from the registry.\n";
  std::cout << kLeftOut;
  for (const auto& [family, defs] : families) {
    std::cout << "\n## " << family
              << "\n\n| Op | Inputs | Outputs | Description | Gradient |\n|---|---|---|---|---|\n";
    for (const OpDef* def : defs) {
      std::cout << fmt::format("| {} | {} | {} | {} | {} |\n", def->name, names_of(def->inputs),
                               names_of(def->outputs), as_cell(def->doc), gradient_of(*def));
    }
  }
}
