// Joining the tensors of several requests along their first axis, and taking results apart.
#pragma once

#include <optional>
#include <vector>

#include "rillet/model.h"

namespace rillet::serve {

/// Each input's tensors one after another, padded to the longest with zeros or empty strings.
/// Copies of the first row bring the whole up to `rows`. Throws if that would take over
/// `max_bytes`.
NamedTensors stack(const std::vector<const NamedTensors*>& requests, int64_t rows,
                   int64_t max_bytes);

/// Whether `stack` had to pad this request's tensors.
bool was_padded(const NamedTensors& request, const NamedTensors& stacked);

/// The rows of `outputs` that belong to a request which starts at `first_row`. An axis that the
/// signature leaves open, and that is as long as a padded one, is cut back to the request's length.
/// There is no result if it could be either of two lengths.
std::optional<NamedTensors> unstack(const NamedTensors& outputs, const Signature& signature,
                                    const NamedTensors& request, const NamedTensors& stacked,
                                    int64_t first_row);

bool are_identical(const NamedTensors& some, const NamedTensors& others);
/// Whether they differ by no more than sums in another order would.
bool are_close(const NamedTensors& some, const NamedTensors& others);
bool are_finite(const NamedTensors& tensors);

}  // namespace rillet::serve
