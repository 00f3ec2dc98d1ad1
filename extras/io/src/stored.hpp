// The elements of a tensor in a file, as safetensors, .npy and IDX all keep them: packed, in row-major order.
#pragma once

#include <bit>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>

#include <tare/autograd/tensor.hpp>

namespace tare::detail {

struct StoredType {
  /// Its name in each format, or none.
  std::string_view safetensors, npy, idx;
  std::size_t size;
  /// What it loads as.
  Dtype dtype;
  /// From this machine's byte order. False if a value does not fit.
  bool (*convert)(const char* from, void* to, std::size_t count);
};

/// Null if the format has no type of that name.
const StoredType* find_stored_type(std::string_view StoredType::*format, std::string_view name,
                                   bool keep_dtype = false);
const StoredType& stored_type_of(Dtype dtype);

/// What a header says of a tensor.
struct StoredTensor {
  /// Refuses a shape past the limits, which are 64 dims and 64 GiB. `what` names the file in messages.
  StoredTensor(std::string what, const StoredType& type, Shape sizes);

  /// Refuses a file that cannot hold `bytes`, before any memory is taken for them.
  void require_room(double room) const;
  /// A cpu tensor. `read_bytes` must give all that it is asked for, or throw.
  Tensor read(std::endian order, const std::function<void(char* to, std::size_t count)>& read_bytes) const;
  Tensor read(std::endian order, std::istream& in) const;

  std::string what;
  const StoredType* type;
  Shape sizes;
  std::size_t bytes;
};

/// Infinite for a pipe.
double size_on_disk(const std::string& path);
/// Throws if the file ends first.
std::string read_exactly(std::istream& in, std::size_t count, const std::string& path);
/// For the length of a header, in up to 8 bytes.
std::uint64_t from_little_endian(std::string_view bytes);
std::string to_little_endian(std::uint64_t number, std::size_t count);
/// Throws, with the remedy, if a file that starts so is of a kind that is often mistaken for one of `format`.
void refuse_known_mistakes(const std::string& path, std::string_view start, const char* format);

/// Refuses a tensor that has no values, or that could not be loaded again.
void require_savable(const std::string& what, const Tensor& tensor);
/// Little-endian, from any device and strides. It allocates nothing on the device, which may well be full.
void write_elements(std::ostream& out, const Tensor& tensor);

}  // namespace tare::detail
