#include <fstream>
#include <numeric>

#include "api/tensor_checks.h"
#include "core/memory_budget.h"
#include "ops/state/lookup_table.h"

namespace rillet {
namespace {

const Attrs kWordsToIds = {{"key_dtype", DType::string}, {"value_dtype", DType::int64}};

Tensor words(std::initializer_list<std::string> all) { return Tensor::of(all); }

Tensor ids(std::initializer_list<int64_t> all) { return Tensor::of(all); }

Tensor find(const Tensor& table, const Tensor& keys) {
  return call("LookupTableFindV2", {table, keys, Tensor::scalar<int64_t>(-1)});
}

TEST(Tables, AStaticTableIsFilledOnce) {
  const Tensor table = call("AnonymousHashTable", std::vector<Tensor>(), kWordsToIds);
  const auto fill = [&](const Tensor& keys) {
    operation("InitializeTableV2", {table, keys, ids({1, 2})});
  };
  EXPECT_FAILS(find(table, words({"a"})), "not initialised");
  EXPECT_FAILS(fill(words({"a", "a"})), "another value");
  fill(words({"a", "b"}));
  fill(words({"a", "b"}));
  EXPECT_TENSOR(find(table, words({"b", "z"})), "int64[2] [ 2 -1]");
  EXPECT_FAILS(fill(words({"a", "c"})), "other contents");
  EXPECT_FAILS(operation("LookupTableInsertV2", {table, words({"c"}), ids({3})}), "not mutable");
  EXPECT_FAILS(find(table, ids({1})), "each key must be string[]");
}

TEST(Tables, AMutableTableFollowsTheOrderOfAFunction) {
  const Tensor table = call("AnonymousMutableHashTable", std::vector<Tensor>(), kWordsToIds);
  const auto swap = function([&](const Tensor& removed, const Tensor& added) {
    const Tensor before = find(table, added);
    operation("LookupTableRemoveV2", {table, removed});
    operation("LookupTableInsertV2", {table, added, ids({7})});
    return concat({before, find(table, added), find(table, removed)}, 0);
  });
  operation("LookupTableImportV2", {table, words({"a", "b", "c"}), ids({1, 2, 3})});
  EXPECT_TENSOR(swap(words({"a"}), words({"c"})), "int64[3] [ 3  7 -1]");
  EXPECT_TENSOR(swap(words({"c"}), words({"d"})), "int64[3] [-1  7 -1]");
  EXPECT_EQ(call("LookupTableSizeV2", {table}).item<int64_t>(), 2);
  const Attrs types = {{"Tkeys", DType::string}, {"Tvalues", DType::int64}};
  EXPECT_TENSOR(call("LookupTableExportV2", {table}, types), "string[2] ['b' 'd']");
}

TEST(Tables, ADenseTableSkipsItsMarkers) {
  const Tensor table = call("AnonymousMutableDenseHashTable",
                            {Tensor::scalar<int64_t>(0), Tensor::scalar<int64_t>(-5)},
                            {{"value_dtype", DType::int64}});
  operation("LookupTableImportV2",
            {table, reshape(ids({0, 4, -5}), {3, 1}), reshape(ids({1, 2, 3}), {3, 1})});
  EXPECT_EQ(call("LookupTableSizeV2", {table}).item<int64_t>(), 1);
  EXPECT_TENSOR(find(table, ids({4})), "int64[1] [2]");
  EXPECT_FAILS(find(table, ids({0})), "empty key");
}

TEST(Tables, ASessionKeepsAVocabularyFromAFile) {
  const std::string path = ::testing::TempDir() + "rillet_vocabulary.txt";
  std::ofstream(path) << "the\t9\r\ncat\t5\n";
  const Graph graph;
  {
    const GraphScope scope(graph);
    const Tensor table = call("HashTable", std::vector<Tensor>(), kWordsToIds);
    named(operation("InitializeTableFromTextFile", {table, path},
                    {{"key_index", 0}, {"value_index", -1}, {"offset", 2}}),
          "init");
    named(call("LookupTableFind", {table, words({"cat", "dog"}), Tensor::scalar<int64_t>(0)}),
          "ids");
  }
  const Session session(graph);
  session.run({}, {}, {"init"});
  std::remove(path.c_str());
  EXPECT_TENSOR(session.run({"ids"})[0], "int64[2] [3 0]");
  EXPECT_THROW(Session(graph).run({"ids"}), Error);
}

TEST(Tables, AVocabularyIsReadWholeOrRefused) {
  const std::string path = ::testing::TempDir() + "rillet_odd_vocabulary.txt";
  const Tensor table = call("AnonymousHashTable", std::vector<Tensor>(), kWordsToIds);
  const auto fill = [&](const std::string& contents) {
    std::ofstream(path) << contents;
    operation("InitializeTableFromTextFileV2", {table, path},
              {{"key_index", -2}, {"value_index", -1}});
  };
  for (const char* contents : {"", "\n", "\r\n"}) EXPECT_FAILS(fill(contents), "is empty");
  EXPECT_FAILS(fill("the\rcat\r"), "CR alone");
  EXPECT_FAILS(fill({'\xFF', '\xFE', 'a', '\0'}), "UTF-16");
  fill("the\r\ncat\r\n\r\n");
  std::remove(path.c_str());
  EXPECT_TENSOR(find(table, words({"cat", ""})), "int64[2] [ 1 -1]");
}

TEST(Tables, EntriesCountAgainstTheBudgetWhileTheyLast) {
  const auto budget = std::make_shared<MemoryBudget>(1 << 20);
  const BudgetScope scope(budget);
  ops::LookupTable table({}, {DType::int32, {}}, {DType::int32, {}}, true);
  const auto keys = [](int count) {
    Ints numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return Array::from_ints(DType::int32, numbers);
  };
  for (int round = 0; round < 5; ++round) {
    table.insert(keys(5000), keys(5000));
    table.remove(keys(5000));
  }
  EXPECT_FAILS(table.insert(keys(20000), keys(20000)), "max_memory");
  table.assign(keys(2), keys(2));
  EXPECT_EQ(table.size(), 2);
}

}  // namespace
}  // namespace rillet
