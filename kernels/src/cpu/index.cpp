#include <array>

#include "base/internal/op_scope.hpp"
#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/runs.hpp"

namespace tare::detail {
namespace {

const std::int64_t* checked_indices(const Indexing& job, std::int64_t first, std::int64_t count, BlockBuffer& buffer) {
  const auto* index = as<std::int64_t>(view_block(job.index, first, count, kInt64, buffer));
  // The sign bit is set if any is out of range.
  std::uint64_t faults = 0;
  for (std::int64_t i = 0; i < count; ++i) faults |= index[i] | (job.limit - 1 - index[i]);
  for (std::int64_t i = 0; faults >> 63 != 0 && i < count; ++i) {
    if (index[i] < 0 || index[i] >= job.limit) fail_index(index[i], job.limit);
  }
  return index;
}

/// Calls `pair(dense element, indexed element)` for positions [begin, end).
template <class T, bool Copies, class Pair>
void for_each_pair(const Indexing& job, std::int64_t begin, std::int64_t end, const Pair& pair) {
  BlockBuffer buffer;
  std::array<std::int64_t, kBlock> dense_offsets;
  std::array<std::int64_t, kBlock> indexed_offsets;
  auto* dense = static_cast<T*>(job.dense.data);
  auto* indexed = static_cast<T*>(job.indexed.data);
  const std::int64_t width = job.width;
  const std::int64_t step = job.step;
  // Where one short list of indices serves every row, a block of whole rows is read and checked only once.
  const Axes& listed = job.index.axes;
  const bool repeats = listed.size() == 2 && listed[0].stride == 0 && listed[1].size < kBlock;
  const std::int64_t block = repeats ? kBlock / listed[1].size * listed[1].size : kBlock;
  const std::int64_t* index = nullptr;
  for (std::int64_t first = begin; first < end; first += block) {
    const std::int64_t count = std::min(block, end - first);
    if (index == nullptr || !repeats) index = checked_indices(job, first, count, buffer);
    if (width == 1 && job.dense.is_contiguous()) {
      for_each_run(job.indexed.axes, first, count,
                   [=, along = job.indexed.axes.back().stride, stride = job.stride](
                       std::int64_t done, std::int64_t offset, std::int64_t length) {
                     if (along == 0 && stride == 1) {
#pragma GCC unroll 4
                       for (std::int64_t i = 0; i < length; ++i)
                         pair(dense[first + done + i], indexed[offset + index[done + i]]);
                       return;
                     }
                     for (std::int64_t i = 0; i < length; ++i)
                       pair(dense[first + done + i], indexed[offset + i * along + index[done + i] * stride]);
                   });
      continue;
    }
    list_offsets(job.dense.axes, first, count, dense_offsets.data());
    list_offsets(job.indexed.axes, first, count, indexed_offsets.data());
    for (std::int64_t i = 0; i < count; ++i) {
      T* dense_row = dense + dense_offsets[i];
      T* indexed_row = indexed + indexed_offsets[i] + index[i] * job.stride;
      if (Copies && step != 1) {
        for (std::int64_t j = 0; j < width; ++j) dense_row[j] = indexed_row[j * step];
      } else if (Copies && width >= 32) {
        std::copy_n(indexed_row, width, dense_row);
      } else {
        for (std::int64_t j = 0; j < width; ++j) pair(dense_row[j], indexed_row[j]);
      }
    }
  }
}

/// Threads share the positions in so many equal slices.
template <class T, bool Copies, class Pair>
void for_all_pairs(const Indexing& job, std::int64_t slices, const Pair& pair) {
  const Origin origin = current_origin;
  const std::int64_t slice = job.count / slices;
  parallel_for(slices, slice * (job.width + 2), [&](std::int64_t begin, std::int64_t end) {
    const OriginScope scope(origin);  // So that another thread's error names the op too.
    for_each_pair<T, Copies>(job, begin * slice, end * slice, pair);
  });
}

}  // namespace

void CpuBackend::gather(const Indexing& indexing) {
  with_type(indexing.dense.dtype, [&]<class T>(T) {
    for_all_pairs<T, /*Copies=*/true>(indexing, indexing.count, [](T& dense, const T& indexed) { dense = indexed; });
  });
}

void CpuBackend::scatter_add(const Indexing& indexing) {
  // Indices may repeat, so threads share only an outer dim that is not the indexed one.
  const Axis outer = indexing.indexed.axes[0];
  with_type(indexing.dense.dtype, [&]<class T>(T) {
    for_all_pairs<T, /*Copies=*/false>(indexing, outer.stride != 0 ? outer.size : 1,
                                       [](const T& dense, T& indexed) { indexed += dense; });
  });
}

}  // namespace tare::detail
