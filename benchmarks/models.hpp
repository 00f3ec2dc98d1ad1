#pragma once

#include "layers.hpp"
#include "workloads.hpp"

namespace timing {

/// The training loops, the well-known networks and the single layers.
inline const Models kModels = [] {
  Models all = kWorkloads;
  all.insert(kNetworks.begin(), kNetworks.end());
  all.insert(kLayers.begin(), kLayers.end());
  return all;
}();

}  // namespace timing
