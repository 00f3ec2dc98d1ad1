// An IDX file is two zero bytes, a type, a number of dims, each size in four bytes, and the elements. Every number
// is big-endian.
#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <memory>

#include <zlib.h>

#include <tare/autograd/factories.hpp>
#include <tare/memory/bytes.hpp>
#include <tare/nn/idx.hpp>

#include "memory/src/fail.hpp"
#include "tensor/src/array.hpp"

namespace tare::data {
namespace {

using detail::fail;

constexpr std::size_t kMostBytes = 64_GiB;
/// DEFLATE cannot compress by more.
constexpr double kBestCompression = 1032;

class File {
 public:
  explicit File(const std::string& path) : path_(path), file_(gzopen(path.c_str(), "rb"), gzclose) {
    if (!file_) fail("cannot open {}: {}", path, std::strerror(errno));
  }

  /// Reads big-endian `Stored` numbers.
  template <class Stored, class T>
  void read(T* values, std::size_t count) {
    std::array<std::array<unsigned char, sizeof(Stored)>, 65536 / sizeof(Stored)> chunk;
    for (std::size_t done = 0; done < count; done += chunk.size()) {
      const std::size_t length = std::min(chunk.size(), count - done);
      if (!read_bytes(chunk.data(), length * sizeof(Stored))) fail("{} is cut short; download it again", path_);
      for (std::size_t i = 0; i < length; ++i) {
        if constexpr (std::endian::native == std::endian::little) std::reverse(chunk[i].begin(), chunk[i].end());
        values[done + i] = std::bit_cast<Stored>(chunk[i]);  // NOLINT(bugprone-signed-char-misuse): it is a number.
      }
    }
  }

  template <class Stored, class T>
  Tensor read_elements(const Shape& sizes) {
    double bytes = sizeof(Stored);
    for (const std::int64_t size : sizes) bytes *= static_cast<double>(size);
    if (bytes > kMostBytes) fail("{} claims the shape {}, which is over the limit of 64 GiB", path_, sizes);
    // A pipe has no size, which then reads as the largest number.
    std::error_code no_size;
    const auto on_disk = static_cast<double>(std::filesystem::file_size(path_, no_size));
    if (bytes > on_disk * (gzdirect(file_.get()) != 0 ? 1 : kBestCompression)) {
      fail("{} is cut short: its {} bytes cannot hold the shape {}; download it again", path_, on_disk, sizes);
    }
    Tensor result = empty(sizes, dtype(detail::dtype_of<T>()).device(kCPU));
    read<Stored>(result.data_ptr<T>(), result.numel());
    // Reading to the end also verifies gzip's checksum.
    if (char extra = 0; read_bytes(&extra, 1))
      fail("{} has more data than its shape {} needs; it is damaged", path_, sizes);
    return result;
  }

 private:
  bool read_bytes(void* to, std::size_t count) {
    const int got = gzread(file_.get(), to, static_cast<unsigned>(count));
    int error = Z_OK;
    const char* reason = gzerror(file_.get(), &error);
    if (error == Z_BUF_ERROR) fail("{} is cut short; download it again", path_);
    if (error != Z_OK) fail("cannot read {}; check the path, or download it again", reason);
    return got == static_cast<int>(count);
  }

  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

}  // namespace

Tensor read_idx(const std::string& path, CallSite site) {
  const detail::OpScope scope("read_idx", site);
  File file(path);
  std::array<std::uint8_t, 4> magic{};
  file.read<std::uint8_t>(magic.data(), magic.size());
  const auto [first, second, type, dims] = magic;
  if (first != 0 || second != 0) {
    fail("{} is not an IDX file: it starts with {:02x} {:02x}, not 00 00; if it is an archive, unpack it", path, first,
         second);
  }
  if (dims > detail::kMaxDims)
    fail("{} claims {} dims, but the limit is {}; it is damaged", path, dims, detail::kMaxDims);
  Shape sizes;
  sizes.resize(dims);
  file.read<std::uint32_t>(sizes.data(), dims);
  switch (type) {
    case 0x08: return file.read_elements<std::uint8_t, std::uint8_t>(sizes);
    case 0x09: return file.read_elements<std::int8_t, std::int64_t>(sizes);
    case 0x0b: return file.read_elements<std::int16_t, std::int64_t>(sizes);
    case 0x0c: return file.read_elements<std::int32_t, std::int64_t>(sizes);
    case 0x0d: return file.read_elements<float, float>(sizes);
    case 0x0e: return file.read_elements<double, double>(sizes);
    default: fail("{} is not an IDX file: its type is {:#04x}, not 0x08, 0x09 or 0x0b to 0x0e", path, type);
  }
}

}  // namespace tare::data
