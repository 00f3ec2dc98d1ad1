// Tables of numbers with a column of labels. docs/files.md says what is recognised, and the limits.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <tare/autograd/tensor.hpp>

namespace tare::data {

/// A name in the header, in any letter case, or a number: 0 is the first and -1 the last.
using CsvColumn = std::variant<std::int64_t, std::string>;

struct CsvOptions {
  std::optional<CsvColumn> label{};  ///< By default the last column that has no other use.
  /// The names of the features in the order wanted. By default all other columns, as the file has them.
  std::vector<std::string> features{};
  std::vector<CsvColumn> ignore{};
  /// The labels are quantities, not classes.
  bool regression = false;
  /// The classes in the order to number them, such as those of the training set. By default those found, sorted.
  std::vector<std::string> classes{};

  // Unless they are given, these are told from the file.
  std::optional<char> separator{};
  std::optional<char> decimal{};
  std::optional<bool> header{};
  /// Lines above the table that could be taken for a part of it.
  std::int64_t skip_rows = 0;
};

struct Table {
  Tensor features;  ///< float32 [rows, columns].
  Tensor labels;    ///< int64 [rows], indices into `classes`; for a regression, float32 [rows].
  std::vector<std::string> feature_names;
  std::vector<std::string> classes;
};

/// Reads onto the cpu. A cell that is missing, or is no finite number, is an error that names its row and column.
Table read_csv(const std::string& path, const CsvOptions& options = {}, CallSite site = {});

}  // namespace tare::data
