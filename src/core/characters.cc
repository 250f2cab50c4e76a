#include "core/characters.h"

#include <algorithm>
#include <map>

#include "core/memory_budget.h"
#include "core/mutex.h"

namespace rillet {
namespace {

struct CharacterAccount {
  std::span<const std::string> strings;
  MemoryCharge charge = {};
  bool is_counted = false;
};

/// A kernel sees only the address of an element, so accounts are found by that.
struct CharacterAccounts {
  Mutex mutex;
  std::map<const std::string*, CharacterAccount> by_end;

  /// Null unless the string's buffer was allocated under a budget.
  CharacterAccount* holding(const std::string* element) {
    const auto next = by_end.upper_bound(element);
    if (next == by_end.end() || std::less()(element, next->second.strings.data())) return nullptr;
    return &next->second;
  }
};

// Never destroyed, because tensors in static storage may outlive it.
CharacterAccounts& character_accounts() {
  static auto* const instance = new CharacterAccounts;
  return *instance;
}

/// A short string lies within its object.
size_t heap_bytes(size_t capacity) { return capacity > std::string().capacity() ? capacity : 0; }

}  // namespace

std::shared_ptr<void> open_character_account(std::span<const std::string> strings) {
  if (BudgetScope::current() == nullptr || strings.empty()) return nullptr;
  const std::string* end = strings.data() + strings.size();
  CharacterAccounts& accounts = character_accounts();
  std::shared_ptr<void> closer(&accounts, [end](CharacterAccounts* all) {
    const std::scoped_lock lock(all->mutex);
    all->by_end.erase(end);
  });
  const std::scoped_lock lock(accounts.mutex);
  // Charging nothing ties the account to this budget.
  accounts.by_end.emplace(end, CharacterAccount{strings, MemoryCharge(0)});
  return closer;
}

void reserve_characters(std::string& element, size_t size) {
  if (size <= element.capacity()) return;
  // Doubling keeps a series of appends linear.
  const size_t capacity = std::max(size, 2 * element.capacity());
  if (BudgetScope::current() != nullptr) {
    require_room(static_cast<int64_t>(size), 1);
    CharacterAccounts& accounts = character_accounts();
    const std::scoped_lock lock(accounts.mutex);
    if (CharacterAccount* account = accounts.holding(&element))
      account->charge.add(capacity - heap_bytes(element.capacity()));
  }
  element.reserve(capacity);
}

void count_characters(const Array& array) {
  if (array.dtype() != DType::string || BudgetScope::current() == nullptr) return;
  CharacterAccounts& accounts = character_accounts();
  const std::scoped_lock lock(accounts.mutex);
  CharacterAccount* account = accounts.holding(array.data<std::string>().data());
  if (array.size() == 0 || account == nullptr || account->is_counted) return;
  size_t bytes = 0;
  for (const std::string& text : account->strings) bytes += heap_bytes(text.capacity());
  account->charge.resize(bytes);
  account->is_counted = true;
}

}  // namespace rillet
