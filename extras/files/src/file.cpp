#include "extras/files/internal/file.hpp"

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>

#include "base/internal/fail.hpp"
#include "extras/files/internal/system.hpp"

namespace tare::detail {
namespace {

namespace fs = std::filesystem;

/// A new file beside the target, which is removed unless it takes the target's place.
class Draft {
 public:
  explicit Draft(const std::string& path) : path_(path) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (path.empty() || fs::is_directory(status)) fail("'{}' is not the name of a file; give one", path);
    // A device or a pipe cannot be replaced, and a link must stay one.
    is_direct_ = fs::exists(status) && !fs::is_regular_file(status);
    target_ = fs::is_regular_file(status) ? fs::canonical(path) : fs::path(path);
    draft_ = is_direct_ ? target_ : target_.parent_path() / fmt::format(".tare-{:08x}.tmp", std::random_device()());
    out.open(draft_, std::ios::binary);
    check(out.is_open());
    if (fs::is_regular_file(status)) fs::permissions(draft_, status.permissions(), error);
  }

  ~Draft() {
    std::error_code ignored;
    if (!is_direct_) fs::remove(draft_, ignored);
  }

  void commit() {
    out.close();
    check(!out.fail() &&
          (is_direct_ || (flush_to_disk(draft_.c_str()) && std::rename(draft_.c_str(), target_.c_str()) == 0)));
  }

  std::ofstream out;

 private:
  void check(bool worked) const {
    if (!worked) fail("{}: cannot write it: {}", path_, std::strerror(errno));
  }

  std::string path_;
  fs::path target_;
  fs::path draft_;
  bool is_direct_;
};

}  // namespace

std::ifstream open_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::error_code ignored;
  if (!file || fs::is_directory(path, ignored))
    fail("{}: cannot open it: {}", path, std::strerror(file ? EISDIR : errno));
  return file;
}

void write_file(const std::string& path, const std::function<void(std::ostream&)>& write) {
  Draft draft(path);
  write(draft.out);
  draft.commit();
}

void require_writable_file(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_fifo(path, ignored)) const Draft trial(path);
}

}  // namespace tare::detail
