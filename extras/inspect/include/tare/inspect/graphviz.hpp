#pragma once

#include <string>

#include <tare/autograd/tensor.hpp>

namespace tare {

/// The tensor's graph in Graphviz's language: each node with its line and the bytes that it saved, and the leaves. The
/// arrows follow the data.
std::string to_graphviz(const Tensor& tensor);
/// Everything that is alive, with arrows that mean "keeps alive". The storages add up to what the device has allocated.
std::string to_graphviz(Device device);

}  // namespace tare
