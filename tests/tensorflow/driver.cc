// Rillet's side of the tests that TensorFlow judges.
//
//     tensorflow_driver COMMAND FOLDER [NAME]
//
// It reads FOLDER/data.npz, which holds x and label, and for fine-tuning the model FOLDER/original.
// It saves the model FOLDER/saved, and what it computed as FOLDER/results.npz.
// The commands "events" and "records" only write such files into FOLDER.
#include <rillet/rillet.h>

#include <iostream>

namespace rl = rillet;

namespace {

using Forward = std::function<rl::Tensor(const rl::Tensor&)>;

constexpr int kSteps = 20;

/// Saves `forward` for any batch size, and records its next result.
void save(const std::string& folder, const Forward& forward, const rl::Tensor& x) {
  rl::Shape shape = {rl::kUnknownDim};
  for (int axis = 1; axis < x.rank(); ++axis) shape.push_back(x.shape()[axis]);
  rl::save_model(folder + "/saved",
                 {.inputs = {{"x", {x.dtype(), shape}}}, .body = [&](const rl::NamedTensors& in) {
                    return rl::NamedTensors{{"y", forward(in.at("x"))}};
                  }});
  rl::save_npz(folder + "/results.npz", {{"y", forward(x)}});
}

Forward network() {
  return rl::Sequential({rl::Conv2D(4, 3, {.activation = rl::relu}), rl::MaxPool2D(2),
                         rl::Flatten(), rl::Dense(8, {.activation = rl::tanh}), rl::Dense(3)});
}

Forward sequence_network() {
  return rl::Sequential({rl::LSTM(4, {.return_sequences = true}), rl::MultiHeadAttention(2, 3),
                         rl::LayerNormalization(), rl::BatchNormalization(), rl::Dropout(0.5),
                         rl::GRU(3)});
}

/// TensorFlow is strict about attributes and dtypes that Rillet infers. `x` is [batch, 6, 6, 2].
rl::Tensor many_ops(const rl::Tensor& x) {
  const rl::Tensor filter = rl::ones({2, 2, 2, 2}) / 8;
  const rl::Tensor rows = rl::reshape(x, {-1, 6, 12});
  const rl::Tensor volume = rl::expand_dims(x, 3);
  const rl::Tensor ids = rl::argmax(rows, 2);
  const rl::Variable table(rl::eye(12));
  std::vector<rl::Tensor> parts = {
      rl::conv1d(rows, rl::ones({2, 12, 1})),
      rl::conv3d(volume, rl::ones({2, 2, 1, 2, 1})),
      rl::depthwise_conv2d(x, filter),
      rl::conv2d_transpose(rl::conv2d(x, filter), filter, rl::shape_of(x)),
      rl::avg_pool2d(x, 2),
      rl::max_pool1d(rows, 2),
      rl::local_response_normalization(x),
      rl::layer_normalization(x, 3),
      rl::batch_normalization(x, rl::zeros({2}), rl::ones({2})),
      rl::gelu(rl::leaky_relu(rl::swish(x))),
      rl::log_softmax(x, 1),
      rl::matmul(rows, rl::matrix_transpose(rows)),
      rl::embedding_lookup(table, ids),
      rl::one_hot(ids, 12),
      rl::sparse_softmax_cross_entropy(rows, ids),
      rl::top_k(rows, 2).values,
      rl::cumsum(rl::reverse(x, 1), 2),
      rl::logsumexp(rl::split(x, 2, 1)[1], 1),
      rl::where(x > 0, rl::tile(rl::max(x, 3, {.keep_dims = true}), {1, 1, 1, 2}), x),
      rl::gather(x, 1, {.axis = 2})};
  for (rl::Tensor& part : parts) part = rl::reshape(part, {-1});
  return rl::concat(parts, 0);
}

/// Branches, a loop, a custom gradient, and reads and writes whose order matters.
Forward control_flow() {
  const rl::Variable scale(1.5F, {.name = "scale"});
  const rl::Variable calls(0.0F, {.name = "calls", .trainable = false});
  return [=](const rl::Tensor& x) {
    const rl::Tensor before = calls.read();
    const auto count = [&](float step) {
      return [&, step] {
        calls.assign_add(step);
        return x * step;
      };
    };
    const rl::Tensor chosen = rl::cond(rl::sum(x * x) > 0, count(2), count(3));
    const auto step = [&](const rl::Tensor& state, const rl::Tensor& row) {
      return rl::tanh(state * scale + row);
    };
    const rl::Tensor states = rl::scan(step, chosen, rl::sum(x, 0));
    const auto backward = [](const rl::Tensor& dy) { return std::vector<rl::Gradient>{dy}; };
    return rl::custom_gradient(states, {states}, backward) + calls.read() * 10 + before;
  };
}

rl::Tensor train(const Forward& forward, const std::vector<rl::Variable>& variables,
                 const rl::NamedTensors& data) {
  const rl::Adam adam({.learning_rate = 0.01});
  const auto step = rl::function([&](const rl::Tensor& x, const rl::Tensor& label) {
    const rl::GradientTape tape;
    rl::Tensor loss = rl::mean(rl::square(forward(x) - label));
    adam.minimize(tape, loss, variables);
    return loss;
  });
  std::vector<rl::Tensor> losses(kSteps);
  for (rl::Tensor& loss : losses) loss = step(data.at("x"), data.at("label"));
  return rl::stack(losses);
}

Forward serving(const rl::Model& model) {
  return [=](const rl::Tensor& x) { return model({{"x", x}}).begin()->second; };
}

Forward saved_function(const rl::Model& model, const std::string& path, bool training) {
  return [called = model.function(path, {.training = training})](const rl::Tensor& x) {
    return called({x}).at(0);
  };
}

void write_events(const std::string& folder) {
  const rl::EventWriter log(folder);
  log.scalar("loss", 0.5, 1);
  log.scalar("loss", 0, 2);
  log.histogram("weights", rl::range(60), 1);
  log.image("picture", rl::cast(rl::reshape(rl::range(24), {2, 4, 3}), rl::DType::uint8), 1);
  const rl::Graph graph;
  const rl::GraphScope scope(graph);
  rl::tanh(rl::placeholder(rl::DType::float32, {2}, "x"));
  log.graph(graph);
}

void write_records(const std::string& folder) {
  rl::TFRecordWriter writer(folder + "/examples.tfrecord", {.gzip = true});
  writer.write(rl::serialize_example(
      {{"ids", rl::range(3)}, {"name", rl::constant("a")}, {"weight", rl::constant(0.5)}}));
  writer.close();
}

/// `name` is a path among the saved objects, or for a submodel that of an inner tensor.
void run(const std::string& command, const std::string& folder, const std::string& name) {
  if (command == "events") return write_events(folder);
  if (command == "records") return write_records(folder);

  const rl::NamedTensors data = rl::load_npz(folder + "/data.npz");
  const rl::Tensor& x = data.at("x");
  if (command == "network") return save(folder, network(), x);
  if (command == "sequence_network") return save(folder, sequence_network(), x);
  if (command == "many_ops") return save(folder, many_ops, x);
  if (command == "control_flow") return save(folder, control_flow(), x);

  const rl::Model model = rl::load(folder + "/original");
  if (command == "call") {
    return rl::save_npz(folder + "/results.npz", {{"y", saved_function(model, name, false)(x)}});
  }
  if (command == "new_head") {
    const Forward base = serving(model.submodel({name}));
    return save(folder, rl::Sequential({base, rl::Dense(5)}), x);
  }
  const rl::Model tuned =
      command == "thaw" ? model.variables_to_constants().constants_to_variables() : model;
  const Forward forward = name.empty() ? serving(tuned) : saved_function(tuned, name, true);
  const rl::Tensor losses = train(forward, tuned.trainable_variables(), data);
  tuned.save(folder + "/saved");
  rl::save_npz(folder + "/results.npz", {{"losses", losses}, {"y", serving(tuned)(x)}});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) return 2;
  run(argv[1], argv[2], argc > 3 ? argv[3] : "");
} catch (const rl::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
