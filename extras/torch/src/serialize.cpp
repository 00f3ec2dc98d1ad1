#include <filesystem>

#include <torch/serialize.h>

namespace torch::serialize {
namespace {

/// tare reads and writes only files, so streams go through one.
class TemporaryFile {
 public:
  TemporaryFile() {
    // A new folder cannot be a link that someone else has put there.
    std::random_device random;
    do {
      folder_ = std::filesystem::temp_directory_path() / str("tare-", random(), random());
    } while (!std::filesystem::create_directory(folder_));
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  std::filesystem::path path() const { return folder_ / "archive"; }
  std::string name() const {
    const std::u8string text = path().u8string();
    return {text.begin(), text.end()};
  }

 private:
  std::filesystem::path folder_;
};

void refuse_file_of_libtorch(const std::string& path) {
  std::string start(4, ' ');
  std::ifstream(std::filesystem::path(std::u8string(path.begin(), path.end())), std::ios::binary).read(start.data(), 4);
  TORCH_CHECK(
      start != "PK\3\4", path,
      " was written by libtorch or PyTorch, whose format tare does not read. In Python, convert libtorch's modules and "
      "tensors with safetensors.torch.save_file(torch.jit.load(old).state_dict(), new), and PyTorch's with "
      "save_file(torch.load(old), new). An optimizer's state cannot be converted");
}

}  // namespace

void Archive::write(const std::string& key, const Tensor& tensor, bool /*is_buffer*/) {
  tensors_.insert(key, tensor);
  if (!tensor.is_cpu()) devices_["device of " + key] = tensor.device().str();
}

void Archive::write(const std::string& key, const Archive& nested) {
  for (const auto& [name, tensor] : nested.tensors_) write(str(key, '.', name), tensor);
}

const Tensor& Archive::at(const std::string& key) const {
  TORCH_CHECK(tensors_.contains(key), source_, " has no tensor '", key, "'; load it into what it was saved from");
  return tensors_[key];
}

void Archive::read(const std::string& key, Tensor& tensor, bool /*is_buffer*/) const {
  const auto saved_from = devices_.find("device of " + key);
  const Device device = tensor.defined()               ? tensor.device()
                        : saved_from != devices_.end() ? Device(saved_from->second)
                                                       : kCPU;
  const Tensor values = at(key).detach(site_).to(device, false, /*copy=*/true, site_);
  if (tensor.defined() && tensor.is_leaf()) return tensor.set_data(values, site_);
  tensor = values;
}

void Archive::read(const std::string& key, Archive& nested) const {
  for (const auto& [name, tensor] : tensors_) {
    if (name.starts_with(key + '.')) nested.write(name.substr(key.size() + 1), tensor);
  }
  nested.source_ = str("the part '", key, "' of ", source_);
}

bool Archive::try_read(const std::string& key, Tensor& tensor, bool is_buffer) const {
  if (tensors_.contains(key)) read(key, tensor, is_buffer);
  return tensors_.contains(key);
}

void Archive::save_to(const std::string& path) const {
  tare::safetensors::Metadata metadata = devices_;
  metadata["format"] = "pt";
  tare::safetensors::save_file(tensors_.pairs(), path, metadata, site_);
}

void Archive::save_to(std::ostream& stream) const {
  const TemporaryFile file;
  save_to(file.name());
  stream << std::ifstream(file.path(), std::ios::binary).rdbuf();
  TORCH_CHECK(stream, "the archive could not be written to its stream; check that the stream is open");
}

void Archive::load_from(const std::string& path, optional<Device> device) {
  refuse_file_of_libtorch(path);
  tare::safetensors::Contents contents = tare::safetensors::load_file(path, {.keep_dtype = true}, site_);
  source_ = path;
  devices_ = std::move(contents.metadata);
  tensors_.clear();
  for (const auto& [key, tensor] : contents.tensors) {
    tensors_.push_back({key, tensor});
    if (device) devices_["device of " + key] = device->str();
  }
}

void Archive::load_from(std::istream& stream, optional<Device> device) {
  const TemporaryFile file;
  std::ofstream(file.path(), std::ios::binary) << stream.rdbuf();
  load_from(file.name(), device);
  source_ = "the stream";
}

Archive& operator<<(Archive& archive, const std::vector<Tensor>& tensors) {
  for (std::size_t i = 0; i < tensors.size(); ++i) archive.write(str(i), tensors[i]);
  return archive;
}

Archive& operator>>(Archive& archive, std::vector<Tensor>& tensors) {
  Tensor next;
  for (std::size_t i = 0; archive.try_read(str(i), next); ++i) tensors.push_back(std::exchange(next, {}));
  return archive;
}

Archive& operator<<(Archive& archive, const tare::optim::Optimizer& optimizer) {
  for (const auto& [key, tensor] : tare::optim::state_dict(optimizer)) archive.write(key, tensor);
  return archive;
}

Archive& operator>>(Archive& archive, const tare::optim::Optimizer& optimizer) {
  tare::nn::NamedTensors tensors;
  for (const std::string& key : archive.keys()) tensors.emplace_back(key, archive.at(key));
  tare::optim::load_state_dict(optimizer, tensors, archive.site());
  return archive;
}

}  // namespace torch::serialize
