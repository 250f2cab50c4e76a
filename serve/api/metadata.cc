#include "api/metadata.h"

#include "wire/json_output.h"

namespace rillet::serve {
namespace {

void describe_entries(const Signature::Entries& entries,
                      google::protobuf::Map<std::string, pb::SignatureDef::TensorInfo>& infos) {
  for (const auto& [key, entry] : entries) {
    pb::SignatureDef::TensorInfo& info = infos[as_utf8(key)];
    info.set_name(as_utf8(entry.tensor));
    info.set_dtype(static_cast<pb::DataType>(entry.spec.dtype));
    write_shape(entry.spec.shape, *info.mutable_tensor_shape());
  }
}

}  // namespace

pb::ModelSpec spec_of(const Servable& servable, std::string_view signature_key) {
  pb::ModelSpec spec;
  spec.set_name(as_utf8(servable.name()));
  spec.mutable_version()->set_value(servable.version());
  spec.set_signature_name(as_utf8(signature_key));
  return spec;
}

pb::SignatureDefMap signatures_of(const Servable& servable) {
  pb::SignatureDefMap signatures;
  for (const auto& [key, method] : servable.methods()) {
    pb::SignatureDef& definition = (*signatures.mutable_signature_def())[as_utf8(key)];
    definition.set_method_name(as_utf8(method.name));
    describe_entries(method.signature->inputs, *definition.mutable_inputs());
    describe_entries(method.signature->outputs, *definition.mutable_outputs());
  }
  return signatures;
}

}  // namespace rillet::serve
