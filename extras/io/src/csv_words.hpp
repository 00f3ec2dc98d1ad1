#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tare::detail {

/// The categories of a column of words. Spellings that differ only in letter case or spaces are one category.
class WordColumn {
 public:
  /// Without any given, it takes every word that it meets.
  explicit WordColumn(const std::vector<std::string>& given = {});

  bool takes(const std::string& word) const;
  /// It holds until sort() is called.
  float number_of(const std::string& word);
  /// Puts the words that it has met in order, and returns the new number for each old one.
  std::vector<float> sort();
  const std::vector<std::string>& words() const { return words_; }

 private:
  bool is_closed_;
  std::vector<std::string> words_;
  std::map<std::string, std::size_t> numbers_;
};

}  // namespace tare::detail
