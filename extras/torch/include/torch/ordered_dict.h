#pragma once

#include <torch/types.h>

namespace torch {

template <class Key, class Value>
struct OrderedDictItem {
  const Key& key() const { return first; }
  Value& value() { return second; }
  const Value& value() const { return second; }
  Value& operator*() { return value(); }
  const Value& operator*() const { return value(); }
  const Value* operator->() const { return &value(); }
  Value* operator->() { return &value(); }
  std::pair<Key, Value> pair() const { return {first, second}; }
  operator std::pair<Key, Value>() const { return pair(); }

  Key first;
  Value second;
};

/// Items in the order of their insertion, to be found by position or by key.
template <class Key, class Value>
class OrderedDict : public std::vector<OrderedDictItem<Key, Value>> {
 public:
  using Item = OrderedDictItem<Key, Value>;
  using std::vector<Item>::vector;
  using std::vector<Item>::operator[];

  /// Null if it is not there.
  Value* find(const Key& key) const {
    const auto found = std::ranges::find(*this, key, &Item::first);
    return found == this->end() ? nullptr : const_cast<Value*>(&found->second);
  }
  bool contains(const Key& key) const { return find(key) != nullptr; }
  bool is_empty() const { return this->empty(); }

  Value& operator[](const Key& key) const {
    TORCH_CHECK(contains(key), "there is nothing named '", key, "'; keys() lists what there is");
    return *find(key);
  }

  Value& insert(Key key, Value value) {
    TORCH_CHECK(!contains(key), "there is something named '", key, "' already; choose another name");
    return this->emplace_back(Item{std::move(key), std::move(value)}).second;
  }

  std::vector<Key> keys() const { return each(&Item::first); }
  std::vector<Value> values() const { return each(&Item::second); }
  const std::vector<Item>& items() const { return *this; }
  std::vector<std::pair<Key, Value>> pairs() const { return {this->begin(), this->end()}; }

 private:
  template <class Part>
  std::vector<Part> each(Part Item::*part) const {
    std::vector<Part> parts;
    for (const Item& item : *this) parts.push_back(item.*part);
    return parts;
  }
};

}  // namespace torch
