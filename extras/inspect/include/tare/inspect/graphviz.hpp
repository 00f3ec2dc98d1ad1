#pragma once

#include <string>

#include <tare/autograd/tensor.hpp>

namespace tare {

/// The tensor's graph in Graphviz's language: each node with its line and the bytes that it saved, and the leaves.
std::string to_graphviz(const Tensor& tensor);

}  // namespace tare
