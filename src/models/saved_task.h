// A `Task` as the JSON that is saved with a model.
#pragma once

#include <string>
#include <string_view>

#include "rillet/task.h"

namespace rillet::formats {

/// Its file within a SavedModel.
inline constexpr const char* kTaskFile = "assets.extra/rillet_task.json";

std::string task_to_json(const Task& task);
/// `source` names the text in errors. No text is an empty task.
Task task_from_json(std::string_view text, const std::string& source);

}  // namespace rillet::formats
