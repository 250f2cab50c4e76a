#include "compiler/region.h"

#include <algorithm>
#include <cstring>

#include "core/memory.h"

namespace rillet::compiler {

Region::Region(const ir::Module& module, size_t parameters, const Target& target)
    : accelerator_(target.accelerator()),
      layout_(lay_out_region(module, target)),
      parameters_(parameters),
      places_(layout_.arguments),
      device_constants_(layout_.constants.size()) {
  const size_t first_place = parameters + module.results.size();
  std::vector<size_t> homes(layout_.separates.size(), SIZE_MAX);
  for (size_t i = 0; i < module.results.size(); ++i) {
    const auto& [place, type] = layout_.results[i];
    int source = place.kind == Place::Kind::parameter ? static_cast<int>(place.index) : -1;
    if (place.kind == Place::Kind::separate && homes[place.index] == SIZE_MAX) {
      homes[place.index] = parameters + i;
      source = layout_.separates[place.index].donor;
    } else {
      copies_.push_back({first_place + places_.size(), parameters + i, type.bytes()});
    }
    sources_.push_back(std::ranges::count(sources_, source) == 0 ? source : -1);
    places_.push_back(place);
  }
  for (size_t i = 0; i < places_.size(); ++i) {
    const auto [kind, side, index] = places_[i];
    if (kind == Place::Kind::parameter) bindings_.push_back({index, first_place + i});
    if (kind == Place::Kind::separate) bindings_.push_back({homes[index], first_place + i});
    if (kind == Place::Kind::constant && side == Side::device && !device_constants_[index])
      device_constants_[index] = layout_.constants[index].device_elements(*accelerator_);
  }
}

size_t Region::table_bytes() const {
  return DeviceMemory::aligned((parameters_ + sources_.size() + places_.size()) * sizeof(void*));
}

size_t Region::scratch_bytes() const {
  return accelerator_ != nullptr ? layout_.device_arena_bytes : table_bytes() + layout_.arena_bytes;
}

void Region::copy(const void* from, void* to, size_t bytes) const {
  if (from == to || bytes == 0) return;
  if (accelerator_ != nullptr) return accelerator_->copy(from, to, bytes);
  std::memcpy(to, from, bytes);
}

Region::Run::Run(const Region& region, std::byte* scratch) : region_(region) {
  std::byte* host = scratch;
  if (region.accelerator_ != nullptr) {
    host_memory_ = allocate_buffer(region.table_bytes() + region.layout_.arena_bytes);
    host = static_cast<std::byte*>(host_memory_.get());
  }
  table_ = reinterpret_cast<void**>(host);
  parameters = {table_, region.parameters_};
  results = {table_ + parameters.size(), region.sources_.size()};
  void** address = results.data() + results.size();
  for (const auto [kind, side, index] : region.places_) {
    *address = nullptr;
    if (kind == Place::Kind::arena)
      *address = (side == Side::host ? host + region.table_bytes() : scratch) + index;
    if (kind == Place::Kind::constant) {
      *address = side == Side::host ? const_cast<void*>(region.layout_.constants[index].raw())
                                    : region.device_constants_[index].get();
    }
    ++address;
  }
}

void Region::Run::operator()(ThreadPool& pool) const {
  for (const Link& link : region_.bindings_) table_[link.to] = table_[link.from];
  run_steps(region_.layout_, region_.layout_.steps, results.data() + results.size(), pool);
  for (const Link& link : region_.copies_)
    region_.copy(table_[link.from], table_[link.to], link.bytes);
}

}  // namespace rillet::compiler
