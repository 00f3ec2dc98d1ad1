#include <filesystem>

#include <torch/data/datasets.h>

torch::Tensor torch::detail::per_channel(const std::vector<double>& values, CallSite site) {
  return tensor(values, kFloat32, site).view({-1, 1, 1}, site);
}

namespace torch::data::transforms {

template struct Transform<Example<>, Example<>>;
template struct TensorTransform<>;
template struct Normalize<>;
template struct Stack<>;

}  // namespace torch::data::transforms

namespace torch::data::datasets {

MNIST::MNIST(const std::string& root, Mode mode, CallSite site) : mode_(mode), site_(site) {
  const auto read = [&](const char* ending) {
    const std::string path =
        str(root, root.empty() || root.ends_with('/') ? "" : "/", is_train() ? "train" : "t10k", ending);
    const bool is_gzipped = std::filesystem::exists(path + ".gz") && !std::filesystem::exists(path);
    return tare::data::read_idx(is_gzipped ? path + ".gz" : path, site);
  };
  const Tensor pixels = read("-images-idx3-ubyte");
  targets_ = read("-labels-idx1-ubyte").to(kInt64, false, false, site);
  TORCH_CHECK(pixels.dim() == 3 && targets_.sizes() == IntArrayRef(pixels.size(0)), root, " has images of ",
              pixels.sizes(), " and labels of ", targets_.sizes(),
              ", but they must be [count, rows, columns] and [count]; download the files again");
  images_ = pixels.unsqueeze(1, site).to(kFloat32, false, /*copy=*/true, site).div_(255, site);
}

Example<> MNIST::get(std::size_t index) {
  const auto row = static_cast<std::int64_t>(index);
  return {images_.select(0, row, site_), targets_.select(0, row, site_)};
}

}  // namespace torch::data::datasets
