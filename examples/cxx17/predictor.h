// What the project needs of a model, in its own terms. It includes nothing of Rillet's.
#pragma once

#include <functional>
#include <string>
#include <vector>

/// Takes one example. It throws a `std::exception` that says what is wrong.
using Predictor = std::function<std::vector<float>(const std::vector<float>&)>;

/// The model's input is named x, and its output y.
Predictor load_predictor(const std::string& path);
/// Stands in for a trained model.
Predictor doubling_predictor();
