// The op registry in TensorFlow's terms, and plug-ins.
#include <set>

#include "c_api.pb.h"
#include "formats/file.h"
#include "formats/tensorflow/protobuf.h"
#include "graph.h"
#include "graph/signature.h"
#include "rillet/custom_op.h"

using namespace rillet;
using namespace rillet::capi;

struct TF_Library {
  std::string op_list;
};

struct TF_ApiDefMap {
  std::map<std::string, proto::ApiDef> ops;
  bool has_been_read = false;
};

namespace {

void describe_args(const std::vector<ArgDef>& args,
                   google::protobuf::RepeatedPtrField<proto::OpDef::Arg>& result,
                   std::map<std::string, const ArgDef*>& attrs) {
  for (const ArgDef& arg : args) {
    proto::OpDef::Arg& entry = *result.Add();
    entry.set_name(arg.name);
    entry.set_type(static_cast<proto::DataType>(arg.dtype));
    *(arg.is_type_list ? entry.mutable_type_list_attr() : entry.mutable_type_attr()) =
        arg.type_attr;
    entry.set_number_attr(arg.count);
    entry.set_is_ref(arg.is_reference);
    if (!arg.type_attr.empty()) attrs[arg.type_attr] = &arg;
    if (!arg.count.empty()) attrs[arg.count] = nullptr;
  }
}

proto::OpDef describe(const OpDef& def) {
  proto::OpDef op;
  op.set_name(def.name);
  op.set_summary(def.doc);
  op.set_is_stateful(def.stateful || def.resource);
  std::map<std::string, const ArgDef*> attrs;  // With the argument whose dtypes each allows.
  describe_args(def.inputs, *op.mutable_input_arg(), attrs);
  describe_args(def.outputs, *op.mutable_output_arg(), attrs);
  for (const std::string& name : required_attrs(def)) attrs.emplace(name, nullptr);
  NodeDef defaults;
  defaults.set_op(def.name);
  add_missing_attrs(defaults, def.attrs);
  for (const NodeDef::Attr& entry : defaults.attr()) attrs.emplace(entry.key(), nullptr);
  for (const auto& [name, arg] : attrs) {
    proto::OpDef::Attr& attr = *op.add_attr();
    attr.set_name(name);
    attr.set_type(attr_type(def, name));
    if (const AttrValue* value = find_attr(defaults, name)) *attr.mutable_default_value() = *value;
    for (int type = TF_FLOAT; arg != nullptr && arg->allowed != UINT32_MAX && type <= TF_UINT64;
         ++type) {
      if (allows(*arg, static_cast<DType>(type)))
        attr.mutable_allowed_values()->mutable_list()->add_type(static_cast<proto::DataType>(type));
    }
  }
  return op;
}

/// Those of TensorFlow and of plug-ins, but not the ones that Rillet makes for itself.
std::vector<const OpDef*> public_ops() {
  std::vector<const OpDef*> ops = all_ops();
  std::erase_if(ops, [](const OpDef* def) { return def->name.starts_with('_'); });
  return ops;
}

proto::OpList op_list(const std::vector<const OpDef*>& left_out) {
  proto::OpList list;
  for (const OpDef* def : public_ops()) {
    if (std::find(left_out.begin(), left_out.end(), def) == left_out.end())
      *list.add_op() = describe(*def);
  }
  return list;
}

template <class From, class To>
void copy_names(const From& from, To& to) {
  for (const auto& item : from) {
    auto& entry = *to.Add();
    entry.set_name(item.name());
    entry.set_rename_to(item.name());
  }
}

/// Merges each of `changes` into the entry of its name, and empties the list.
template <class List>
void merge_by_name(List& changes, List& entries) {
  for (const auto& change : changes) {
    for (auto& entry : entries) {
      if (entry.name() == change.name()) entry.MergeFrom(change);
    }
  }
  changes.Clear();
}

/// ApiDef files write long strings as `<<END`, some lines, and `END`.
std::string with_quoted_blocks(std::string text) {
  for (size_t start = 0; (start = text.find(": <<", start)) != std::string::npos;) {
    const size_t first = text.find('\n', start);
    require(first != std::string::npos, "a block of text has no end");
    const std::string closing = "\n" + text.substr(start + 4, first - start - 4);
    const size_t last = text.find(closing, first);
    require(last != std::string::npos, "a block of text has no end");
    std::string quoted = ": \"";
    for (size_t i = first + 1; i < last; ++i)
      quoted += fmt::format("\\{:03o}", static_cast<unsigned char>(text[i]));
    text.replace(start, last + closing.size() - start, quoted + '"');
  }
  return text;
}

}  // namespace

TF_Buffer* TF_GetAllOpList() {
  return guarded(nullptr, [] { return new_buffer(op_list({})); });
}

void TF_GraphGetOpDef(TF_Graph* graph, const char* name, TF_Buffer* op_def, TF_Status* status) {
  with_graph(graph, status, [&] {
    if (const auto* signature = graph->functions.signature(name))
      return fill_buffer(op_def, *signature);
    fill_buffer(op_def, describe(op_named(name)));
  });
}

int TF_OpIsStateful(const char* op, TF_Status* status) {
  return guarded(status, [&] { return describe(op_named(op)).is_stateful(); });
}

const char* TF_GetNumberAttrForOpListInput(const char* op, int argument, TF_Status* status) {
  return guarded(status, [&] {
    const std::vector<ArgDef>& args = op_named(op).inputs;
    require(argument >= 0 && argument < std::ssize(args), "{} has no argument {}", op, argument);
    if (args[argument].count.empty())
      fail(ErrorCode::not_found, "argument {} of {} is no list of one dtype", argument, op);
    return args[argument].count.c_str();
  });
}

TF_Buffer* TF_GetAllRegisteredKernels(TF_Status* status) {
  return TF_GetRegisteredKernelsForOp(nullptr, status);
}

TF_Buffer* TF_GetRegisteredKernelsForOp(const char* name, TF_Status* status) {
  return guarded(status, [&] {
    proto::KernelList list;
    for (const OpDef* def : public_ops()) {
      if (name != nullptr && def->name != name) continue;
      proto::KernelList::Kernel& kernel = *list.add_kernel();
      kernel.set_op(def->name);
      kernel.set_device_type("CPU");
    }
    return new_buffer(list);
  });
}

TF_Library* TF_LoadLibrary(const char* path, TF_Status* status) {
  return guarded(status, [&] {
    // It would register its ops with that other copy of Rillet.
    if (formats::InputFile(path).read_all().find("librillet.so") != std::string::npos) {
      fail(ErrorCode::failed_precondition,
           "the plug-in {} must be linked with -ltensorflow instead of -lrillet", path);
    }
    const std::vector<const OpDef*> before = public_ops();
    load_plugin(path);
    return new TF_Library{op_list(before).SerializeAsString()};
  });
}

TF_Buffer TF_GetOpList(TF_Library* library) {
  return {library->op_list.data(), library->op_list.size(), nullptr};
}
void TF_DeleteLibraryHandle(TF_Library* library) { delete library; }

TF_ApiDefMap* TF_NewApiDefMap(TF_Buffer* op_list, TF_Status* status) {
  return guarded(status, [&] {
    const auto list = parsed<proto::OpList>(op_list);
    auto* map = new TF_ApiDefMap;
    for (const proto::OpDef& op : list.op()) {
      proto::ApiDef& api = map->ops[op.name()];
      api.set_graph_op_name(op.name());
      api.set_visibility(proto::ApiDef::VISIBLE);
      api.add_endpoint()->set_name(op.name());
      api.set_summary(op.summary());
      api.set_description(op.description());
      copy_names(op.input_arg(), *api.mutable_in_arg());
      copy_names(op.output_arg(), *api.mutable_out_arg());
      copy_names(op.attr(), *api.mutable_attr());
      for (const auto& arg : op.input_arg()) api.add_arg_order(arg.name());
      for (int i = 0; i < op.attr_size(); ++i) {
        if (op.attr(i).has_default_value())
          *api.mutable_attr(i)->mutable_default_value() = op.attr(i).default_value();
      }
    }
    return map;
  });
}

void TF_DeleteApiDefMap(TF_ApiDefMap* map) { delete map; }

void TF_ApiDefMapPut(TF_ApiDefMap* map, const char* text, size_t length, TF_Status* status) {
  guarded(status, [&] {
    if (map->has_been_read) fail(ErrorCode::failed_precondition, "the map has been read already");
    const std::string plain = with_quoted_blocks({text, length});
    formats::InputFile file("the ApiDefs", plain);
    proto::ApiDefs changes;
    if (const auto problem = formats::try_parse(file, changes))
      fail("the ApiDefs do not parse: {}", *problem);
    for (proto::ApiDef& change : *changes.mutable_op()) {
      if (!map->ops.contains(change.graph_op_name())) continue;
      proto::ApiDef& api = map->ops.at(change.graph_op_name());
      merge_by_name(*change.mutable_in_arg(), *api.mutable_in_arg());
      merge_by_name(*change.mutable_out_arg(), *api.mutable_out_arg());
      merge_by_name(*change.mutable_attr(), *api.mutable_attr());
      if (!change.endpoint().empty()) api.clear_endpoint();
      if (!change.arg_order().empty()) api.clear_arg_order();
      api.MergeFrom(change);
    }
  });
}

TF_Buffer* TF_ApiDefMapGet(TF_ApiDefMap* map, const char* name, size_t length, TF_Status* status) {
  return guarded(status, [&] {
    map->has_been_read = true;
    const auto found = map->ops.find({name, length});
    return found == map->ops.end() ? nullptr : new_buffer(found->second);
  });
}
