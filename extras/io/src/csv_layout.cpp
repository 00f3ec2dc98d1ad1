#include "extras/io/src/csv_layout.hpp"

#include <algorithm>

#include "base/internal/fail.hpp"
#include "base/internal/text.hpp"

namespace tare::detail {
namespace {

using CsvSample = std::vector<CsvRow>;

constexpr std::size_t kSampledRows = 100;
constexpr std::size_t kSampledCells = 2'000'000;

std::size_t count_values(const CsvRow& row) {
  return std::count_if(row.cells.begin(), row.cells.end(),
                       [](const std::string& cell) { return is_csv_number(cell) || parse_csv_truth(cell); });
}

std::size_t count_filled(const CsvRow& row) {
  return row.cells.size() - std::count(row.cells.begin(), row.cells.end(), "");
}

bool is_comment(const CsvRow& row) { return row.cells[0].starts_with("# "); }

/// Whether its numbers are those that pandas gives to columns, or years.
bool counts_up(const CsvRow& row) {
  std::vector<int> numbers;
  for (const std::string& cell : row.cells) {
    if (!is_csv_number(cell)) continue;
    const auto number = parse_number<std::uint16_t>(cell);
    if (!number || (!numbers.empty() && *number != numbers.back() + 1)) return false;
    numbers.push_back(*number);
  }
  return numbers.size() >= 2 && (numbers[0] == 0 ? numbers.size() >= 3 : numbers[0] >= 1900 && numbers[0] < 2100);
}

/// Whether most of its cells come again in their own columns, as those of a sample do in a table of words.
bool recurs_below(const CsvSample& rows, CsvSample::const_iterator row) {
  std::size_t recurring = 0;
  for (std::size_t i = 0; i < row->cells.size(); ++i) {
    const auto repeats = [&](const CsvRow& later) { return i < later.cells.size() && later.cells[i] == row->cells[i]; };
    if (std::any_of(row + 1, rows.end(), repeats)) ++recurring;
  }
  return 2 * recurring > row->cells.size();
}

class LayoutFinder {
 public:
  LayoutFinder(const std::string& path, std::string_view text, const data::CsvOptions& options)
      : path_(path), text_(text), options_(options) {}

  CsvLayout find() const {
    const char separator = options_.separator ? *options_.separator : find_separator();
    CsvSample rows;
    take_sample(separator, rows);
    const auto first = std::find_if(rows.cbegin(), rows.cend(), [](const CsvRow& row) {
      return !is_comment(row) && (count_filled(row) > 1 || count_values(row) > 0);
    });
    const auto header = first == rows.end() || options_.header == false ? rows.end() : find_header(rows, first);
    const bool has_header = header != rows.end();
    const auto samples = has_header ? header + 1 : first;
    if (samples == rows.end())
      fail("{} has no rows of numbers and labels; check that it is the right file, and .separator", path_);

    std::size_t margin = SIZE_MAX;
    std::vector<std::size_t> widths;
    for (auto row = has_header ? header : first; row != rows.end(); ++row) {
      const auto filled = std::find_if(row->cells.begin(), row->cells.end(), [](auto& cell) { return !cell.empty(); });
      margin = std::min<std::size_t>(margin, filled - row->cells.begin());
      widths.push_back(row->cells.size());
    }
    std::sort(widths.begin(), widths.end());
    std::vector<std::string> names = has_header ? header->cells : std::vector<std::string>(widths[widths.size() / 2]);
    if (has_header && is_comment(*header)) names[0].erase(0, 2);
    return {separator, samples->number, margin, std::move(names), has_header};
  }

 private:
  void take_sample(char separator, CsvSample& sample) const {
    CsvRows rows(path_, text_, separator, options_.skip_rows);
    for (std::size_t cells = 0; sample.size() < kSampledRows && (cells < kSampledCells || sample.size() < 4);) {
      const CsvRow* row = rows.next();
      if (row == nullptr) break;
      cells += sample.emplace_back(*row).cells.size();
    }
  }

  /// How many numbers it sets apart, and how many rows it cuts.
  std::pair<std::size_t, std::size_t> merit_of(char separator) const {
    CsvSample rows;
    try {
      take_sample(separator, rows);
    } catch (const Error&) {
      // The quotes may be right for another separator, so the rows so far must do.
    }
    std::pair<std::size_t, std::size_t> merit;
    for (const CsvRow& row : rows) {
      if (row.cells.size() > 1) merit = {merit.first + count_values(row), merit.second + 1};
    }
    return merit;
  }

  char find_separator() const {
    if (text_.starts_with("sep=") && text_.find_first_of("\r\n") == 5) return text_[4];
    char best = ',';
    std::pair<std::size_t, std::size_t> most;
    // A comma comes last and loses a tie, since it also cuts 1,5 in two.
    for (const char separator : {'\t', ';', '|', ','}) {
      const auto merit = merit_of(separator);
      if (most.first == 0 ? merit <= most : merit.first <= most.first) continue;
      most = merit;
      best = separator;
    }
    return most.first == 0 && merit_of(' ').first > 0 ? ' ' : best;
  }

  /// `first` is the first row that is no title or comment by its look alone.
  CsvSample::const_iterator find_header(const CsvSample& rows, CsvSample::const_iterator first) const {
    // A row of words that is fuller than all above it, which are then a title.
    auto header = rows.end();
    std::size_t fullest = 1;
    for (auto row = first; row != rows.end(); ++row) {
      if (is_comment(*row) || count_filled(*row) <= fullest) continue;
      fullest = count_filled(*row);
      if (count_values(*row) == 0) header = row;
    }
    if (header == first && std::all_of(first->cells.begin(), first->cells.end() - 1, is_csv_missing))
      require_choice(*first);
    if (header == first && options_.encode_words && recurs_below(rows, first)) require_choice(*first);
    if (header != rows.end()) return header;

    // numpy.savetxt writes its header as a comment.
    if (first != rows.begin() && is_comment(first[-1]) && first[-1].cells.size() == first->cells.size())
      return first - 1;
    if (options_.header == true || names_label(*first)) return first;
    // After the empty name of pandas' index, there is no doubt.
    if (counts_up(*first) && !first->cells[0].empty()) require_choice(*first);
    return counts_up(*first) ? first : rows.end();
  }

  bool names_label(const CsvRow& row) const {
    const auto* name = options_.label ? std::get_if<std::string>(&*options_.label) : nullptr;
    return name != nullptr && std::any_of(row.cells.begin(), row.cells.end(), [&](const std::string& cell) {
             return loose_name(cell) == loose_name(*name);
           });
  }

  void require_choice(const CsvRow& row) const {
    if (!options_.header)
      fail("{}: row {} may be a header or a sample; set .header to true or false", path_, row.number);
  }

  const std::string& path_;
  std::string_view text_;
  const data::CsvOptions& options_;
};

}  // namespace

CsvLayout find_csv_layout(const std::string& path, std::string_view text, const data::CsvOptions& options) {
  return LayoutFinder(path, text, options).find();
}

}  // namespace tare::detail
