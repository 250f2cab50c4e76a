#include "models/loader.h"

#include <optional>
#include <set>

#include "core/memory_budget.h"
#include "core/names.h"
#include "formats/tensorflow/gradient_captures.h"
#include "formats/tensorflow/graph_def.h"
#include "formats/tensorflow/model_files.h"
#include "formats/tensorflow/proto/saved_model.pb.h"
#include "graph/handles.h"
#include "models/init_op.h"
#include "models/meta_graph.h"
#include "models/object_graph.h"
#include "models/resave.h"
#include "models/restore.h"
#include "models/saved_task.h"
#include "models/supported_run.h"
#include "runtime/session_impl.h"

namespace rillet::formats {
namespace {

class Loader {
 public:
  Loader(const FileSystem& files, const MetaGraph& meta, const LoadOptions& options,
         const GraphImporter& importer)
      : files_(files),
        meta_(*meta.definition),
        found_(meta),
        folder_(meta.folder),
        options_(options),
        graph_(import_bound_graph(importer)),
        session_(graph_, options.runtime),
        init_ops_(init_ops_of(meta_)) {
    if (!folder_) return;
    for (const Asset& asset : assets_of(meta_, *folder_)) {
      assets_.push_back({asset.tensor, Tensor::scalar(asset.path)});
    }
  }

  LoadedModel load(bool may_be_saved) {
    plan_restore();
    confine();
    if (folder_ && may_be_saved) own_files_->keep_companions(files_, *folder_);
    plan_init();
    Signatures signatures = signatures_of(meta_, graph_);
    if (signatures.empty()) signatures = add_call_signatures(saved_objects(), graph_);
    if (options_.initialize) {
      if (checkpoint_) restore();
      if (init_) init_->run();
      if (folder_ && !init_)
        run_initializers(session_, initializers_of(meta_), assets_, signatures);
    }
    forget_disabled();
    LoadedModel model = {
        session_,       signatures, variables(), init_ops_, may_be_saved ? source() : nullptr,
        saved_objects()};
    if (folder_)
      model.task =
          task_from_json(own_files_->asset(join_paths(*folder_, kTaskFile)).value_or(""), *folder_);
    return model;
  }

 private:
  Graph import_bound_graph(const GraphImporter& importer) {
    importer.set_files(to_tensor(Array::holding(DType::resource, own_files_)));
    return import_graph({found_.definition, found_.definition->mutable_graph_def()}, &functions_,
                        importer);
  }

  bool has_saver() const { return !meta_.saver_def().restore_op_name().empty(); }
  Node& restore_op() const {
    return graph_.impl().node(node_of(meta_.saver_def().restore_op_name()));
  }

  bool has_objects() const { return !meta_.object_graph_def().nodes().empty(); }
  std::string own_prefix() const { return join_paths(*folder_, "variables/variables"); }
  bool has_own_checkpoint() const { return folder_ && files_.is_file(own_prefix() + ".index"); }

  void plan_restore() {
    prefix_ = options_.checkpoint.empty() ? found_.checkpoint
                                          : checkpoint_prefix(files_, options_.checkpoint);
    plan_ = restore_by_name(graph_.impl());
    const bool has_state =
        has_saver() || (has_objects() && (!plan_.variables.empty() || has_own_checkpoint()));
    if (prefix_.empty() && folder_ && has_state) prefix_ = own_prefix();
    if (prefix_.empty()) return;
    if (has_saver()) plan_ = trace_restore(graph_.impl(), restore_op());
    if (has_saver() && !plan_.needs_checkpoint()) return;

    checkpoint_.emplace(files_, prefix_);
    const ObjectIds ids = find_objects(meta_.object_graph_def(), *checkpoint_);
    if (!has_saver()) plan_ = plan_without_saver(ids);
    objects_ = read_variable_objects(meta_.object_graph_def(), ids);
    merge_twins(plan_.variables, objects_, *checkpoint_);
    if (!objects_.empty()) merge_originals(plan_.variables, graph_.impl());
    disable_unreadable_variables();
  }

  RestorePlan plan_without_saver(const ObjectIds& ids) const {
    if (!has_objects()) return restore_by_name(graph_.impl(), *checkpoint_);
    const std::vector<Node*> asset_paths = SupportedRun(session_, init_ops_, assets_).changed();
    return restore_by_objects(meta_.object_graph_def(), ids, *checkpoint_, graph_.impl(),
                              {asset_paths.begin(), asset_paths.end()});
  }

  /// Like a constant of such a dtype, one counts as a missing op: it harms only runs that need it.
  void disable_unreadable_variables() {
    for (const SavedVariable& saved : plan_.variables) {
      if (!checkpoint_->contains(saved.key) || is_storable(saved.node->attr("dtype").as_dtype()))
        continue;
      const std::string dtype = proto::DataType_Name(checkpoint_->stored_dtype(saved.key));
      disable_state(graph_.impl(), *saved.node, fmt::format("{}<{}>", saved.node->op, dtype));
    }
  }

  void plan_init() {
    if (folder_ && !init_ops_.empty()) init_ = supported_run(init_ops_, assets_);
    forget_disabled();
  }

  SupportedRun supported_run(const std::vector<std::string>& targets,
                             const std::vector<Feed>& feeds) const {
    SupportedRun run(session_, targets, feeds);
    for (const auto& [state, op] : run.left_unset()) disable_state(graph_.impl(), *state, op);
    return run;
  }

  /// The entries of what no run can use stay in the checkpoint, and so are saved as they are.
  void forget_disabled() {
    const auto is_disabled = [](const auto& saved) { return saved.node->def == nullptr; };
    std::erase_if(plan_.variables, is_disabled);
    std::erase_if(plan_.tables, is_disabled);
  }

  void confine() const {
    ResourceStore& resources = *session_.impl().resources;
    if (options_.max_memory) resources.find_or_create(MemoryBudget::kKey, BudgetScope::current);
    std::vector<std::string> allowed = options_.readable;
    if (!files_.in_memory() && !options_.checkpoint.empty()) allowed.push_back(prefix_);
    if (!files_.in_memory() && !found_.checkpoint.empty()) allowed.push_back(found_.checkpoint);
    own_files_->allow(allowed, files_.in_memory() ? std::nullopt : folder_);
  }

  void restore() {
    if (plan_.has_other_effects) {
      run_restore_op();
    } else {
      for (const SavedTable& table : plan_.tables) import_table(table, *checkpoint_, session_);
    }
    assign_variables(plan_.variables, *checkpoint_, session_,
                     ThreadPool::shared(options_.runtime.threads));
  }

  void run_restore_op() {
    // Ops cannot see the caller's memory, so they get copies.
    if (files_.in_memory())
      own_files_->keep_checkpoint(files_, files_.files_starting_with(prefix_));
    std::vector<Feed> feeds = assets_;
    feeds.push_back({meta_.saver_def().filename_tensor_name(), Tensor::scalar(prefix_)});
    supported_run({restore_op().name}, feeds).run();
    own_files_->keep_checkpoint(files_, {});
    forget_disabled();
  }

  /// Marks each variable as trainable or not. A bare GraphDef does not say, so there all floating
  /// ones are, but for the moving averages of batch normalisations.
  std::vector<Variable> variables() const {
    const std::set<std::string> listed = trainable_nodes_of(meta_);
    const bool is_bare = !folder_ && meta_.collection_def().empty();
    const auto is_trainable = [&](const SavedVariable& saved, const Variable& variable) {
      if (!is_floating(variable.dtype()) && !is_complex(variable.dtype())) return false;
      const auto object = objects_.find(saved.key);
      if (object != objects_.end()) return object->second.trainable;
      const std::string& name = saved.node->name;
      return is_bare ? name.find("moving_") == std::string::npos : listed.contains(name);
    };
    std::vector<Variable> variables;
    std::set<std::string> seen;
    for (const SavedVariable& saved : plan_.variables) {
      if (!seen.insert(state_name(*saved.node)).second) continue;
      variables.push_back(session_.variable(saved.node->name));
      variables.back().set_trainable(is_trainable(saved, variables.back()));
    }
    return variables;
  }

  std::shared_ptr<const SavedModelSource> source() const {
    // A graph with no way to restore its variables would lose their new values.
    const bool cannot_restore = !has_saver() && !has_objects() && !plan_.variables.empty();
    if (!folder_ || cannot_restore) return nullptr;
    GraphFile file(*found_.file, found_.place, graph_, functions_);
    // TensorFlow 2's loader runs the objects' own initialisers, whatever the init op is.
    const bool is_editable = !file.is_text() && found_.graphs == 1 && !has_objects();
    const auto& saver = meta_.saver_def();
    const auto source = std::make_shared<SavedModelSource>(
        session_, std::move(file), own_files_, plan_,
        init_ ? find_init_conflicts(session_, init_ops_, assets_, *init_, plan_, is_editable)
              : InitConflicts(),
        SavedModelSource::Saver{node_of(saver.save_tensor_name()), saver.filename_tensor_name()});
    try {
      keep_entries(*source);
    } catch (const Error& error) {
      source->refuse(error);  // The model can still be run.
    }
    return source;
  }

  void keep_entries(SavedModelSource& source) const {
    if (!options_.initialize && (!plan_.tables.empty() || plan_.has_other_effects)) {
      fail(ErrorCode::failed_precondition,
           "the model was loaded without `initialize`, so a save would lack some of its state");
    }
    if (checkpoint_) {
      // A training run's checkpoint also holds much that is no part of the model.
      const bool is_whole = prefix_ == own_prefix() || !has_saver();
      source.keep_entries(*checkpoint_, is_whole ? keys_of(checkpoint_->specs()) : plan_.keys);
    }
    const bool has_description = checkpoint_ && checkpoint_->contains(kObjectGraphKey);
    if (has_objects() && !has_description && has_own_checkpoint()) {
      source.keep_entry(Checkpoint::Impl(files_, own_prefix()), kObjectGraphKey);
    }
  }

  SavedObjects saved_objects() const {
    if (!has_objects()) return {};
    SavedObjects saved{{found_.definition, &meta_.object_graph_def()}, functions_};
    for (const Feed& asset : assets_) saved.asset_tensors.push_back(asset.tensor.name());
    for (const SavedVariable& variable : plan_.variables) {
      const auto object = objects_.find(variable.key);
      if (object != objects_.end()) saved.variables[object->second.id] = variable.node;
    }
    return saved;
  }

  const FileSystem& files_;
  const proto::MetaGraphDef& meta_;
  const MetaGraph& found_;
  const std::optional<std::string>& folder_;
  const LoadOptions& options_;
  std::shared_ptr<ModelFiles> own_files_ = std::make_shared<ModelFiles>();
  FunctionFinder functions_;
  Graph graph_;
  Session session_;

  std::vector<std::string> init_ops_;
  std::vector<Feed> assets_;
  std::string prefix_;
  RestorePlan plan_;
  std::optional<Checkpoint::Impl> checkpoint_;
  VariableObjects objects_;
  std::optional<SupportedRun> init_;
};

}  // namespace

std::shared_ptr<MemoryBudget> budget_for(const LoadOptions& options) {
  return options.max_memory ? std::make_shared<MemoryBudget>(*options.max_memory) : nullptr;
}

LoadedModel load_model(const FileSystem& files, const MetaGraph& meta, const LoadOptions& options) {
  bind_gradient_captures(*meta.definition);
  return Loader(files, meta, options, {}).load(true);
}

LoadedModel load_model(const FileSystem& files, const MetaGraph& meta, const LoadOptions& options,
                       const GraphImporter& importer) {
  const auto budget = budget_for(options);
  const BudgetScope charged(budget);
  bind_gradient_captures(*meta.definition);
  return Loader(files, meta, options, importer).load(false);
}

}  // namespace rillet::formats
