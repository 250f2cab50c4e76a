#include "models/saved_task.h"

#include <nlohmann/json.hpp>

#include "formats/file.h"
#include "formats/keras/config.h"

namespace rillet::formats {
namespace {

std::vector<std::string> texts_in(const Config& list) {
  std::vector<std::string> texts;
  for (const Config& item : list.items()) texts.push_back(item.text());
  return texts;
}

}  // namespace

std::string task_to_json(const Task& task) {
  nlohmann::json all = {{"signature", task.signature}, {"output", task.output},
                        {"label", task.label},         {"loss", task.loss},
                        {"classes", task.classes},     {"columns", task.columns}};
  if (task.pixel_range) all["pixel_range"] = *task.pixel_range;
  if (task.image_size) all["image_size"] = *task.image_size;
  if (task.sample_rate) all["sample_rate"] = *task.sample_rate;
  try {
    return all.dump(-1, ' ', true);
  } catch (const nlohmann::json::type_error&) {
    fail("the names of classes and columns must be UTF-8, but these are {}",
         join(task.classes, 50));
  }
}

Task task_from_json(std::string_view text, const std::string& source) {
  if (text.empty()) return {};
  const Config all = Config::parse(text, "the task in " + source);
  Task task = {all["signature"].text(""), all["output"].text(""), all["label"].text(""),
               all["loss"].text(""), texts_in(all["classes"])};
  for (const std::string& input : all["columns"].keys())
    task.columns[input] = texts_in(all["columns"][input]);
  if (const Config range = all["pixel_range"]; !range.is_none())
    task.pixel_range = {range.at(0).number(), range.at(1).number()};
  if (const Config size = all["image_size"]; !size.is_none())
    task.image_size = {size.at(0).integer(), size.at(1).integer()};
  if (!all["sample_rate"].is_none()) task.sample_rate = all["sample_rate"].integer();
  return task;
}

}  // namespace rillet::formats
