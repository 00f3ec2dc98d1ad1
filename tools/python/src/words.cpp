#include "tools/python/src/words.hpp"

#include <initializer_list>
#include <string_view>
#include <utility>

namespace tare::detail::python {

std::string in_pytorchs_words(std::string text) {
  static const std::initializer_list<std::pair<std::string_view, std::string_view>> kWords = {
      {"declare a tare::memory::RecomputeGuard, wrap blocks in tare::checkpoint, or save to the host under a "
       "tare::memory::OffloadGuard; 'tare lab make-it-fit' compares them",
       "wrap blocks in torch.utils.checkpoint.checkpoint"},
      {"a tare::AutocastGuard(tare::kBFloat16)", "torch.autocast('cuda', torch.bfloat16)"},
      {"declare a tare::memory::RecomputeGuard", "wrap blocks in torch.utils.checkpoint.checkpoint"},
      {"tare::NoGradGuard", "torch.no_grad()"},
      {"autograd::grad()", "torch.autograd.grad()"},
      {"TARE_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"},
      {"requires_grad_(false)", "requires_grad_(False)"},
      {"reset the grad() of every leaf", "set the .grad of every leaf to None"},
      {"grad(), and that graph", ".grad, and that graph"},
      {"owns its grad()", "owns its .grad"},
      {"in a vector", "in a list"},
      {"a callback that captures a shared_ptr to its own owner, and capture a weak_ptr",
       "a callback or a logger that refers to them"},
      {"temporaries of ops on other threads", "memory that PyTorch holds inside, where Python cannot see it"},
      {"sim:0", "the GPU"}};
  for (const auto& [ours, theirs] : kWords) {
    for (auto at = text.find(ours); at != std::string::npos; at = text.find(ours, at + theirs.size()))
      text.replace(at, ours.size(), theirs);
  }
  return text;
}

}  // namespace tare::detail::python
