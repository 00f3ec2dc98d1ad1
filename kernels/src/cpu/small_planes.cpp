// A small plane's rows are shorter than a packet. So each packet of the result, whichever rows it covers, is shuffled
// from two packets of the plane, by a table that all planes share.
#include "kernels/src/cpu/small_planes.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/simd/packet.hpp"
#include "kernels/src/cpu/transpose.hpp"

namespace tare::detail {
namespace {

/// How one packet of the result is made. An output is one input, or a blend of two or four corners.
template <class T, int Corners>
struct Shuffle {
  Packet<std::int32_t> words[Corners];
  Packet<T> shares[Corners];
  std::int64_t out;
  std::int64_t low;
  std::int64_t high;

  /// For the outputs from `first`. False if two packets do not hold their inputs.
  bool plan(const Resampling& job, std::int64_t first) {
    constexpr int kWords = sizeof(T) / 4;
    std::array<std::int64_t, Corners * kLanes<T>> sources;
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const Taps::Tap row = job.rows.at((first + lane) / job.columns.outputs);
      const Taps::Tap column = job.columns.at((first + lane) % job.columns.outputs);
      for (int corner = 0; corner < Corners; ++corner) {
        const bool below = corner >= 2;
        const bool right = corner % 2 == 1;
        sources[corner * kLanes<T> + lane] =
            (below ? row.second : row.first) * job.columns.inputs + (right ? column.second : column.first);
        shares[corner][lane] = static_cast<T>((below ? row.second_share : 1 - row.second_share) *
                                              (right ? column.second_share : 1 - column.second_share));
      }
    }
    out = first;
    low = std::ranges::min(sources);
    high = std::max(low, std::ranges::max(sources) + 1 - kLanes<T>);
    for (int word = 0; word < Corners * kLanes<float>; ++word) {
      const std::int64_t source = sources[word / kWords];
      if (source >= low + kLanes<T> && source < high) return false;
      const std::int64_t lane = source < high ? source - low : source - high + kLanes<T>;
      words[word / kLanes<float>][word % kLanes<float>] = static_cast<int>(lane * kWords + word % kWords);
    }
    return true;
  }

  void apply(const T* plane, T* result) const {
    const Packet<T> a = load_packet(plane + low);
    const Packet<T> b = load_packet(plane + high);
    Packet<T> sum = shuffled_words(a, b, words[0]);
    if (Corners > 1) sum *= shares[0];
    for (int corner = 1; corner < Corners; ++corner) sum += shuffled_words(a, b, words[corner]) * shares[corner];
    store_packet(result + out, sum);
  }
};

template <int Corners, class T>
bool resample_with(const Resampling& job, const T* image, T* result) {
  constexpr std::int64_t kBundle = 2 * kLanes<T>;
  const std::int64_t inputs = job.rows.inputs * job.columns.inputs;
  const std::int64_t outputs = job.rows.outputs * job.columns.outputs;
  const std::int64_t packets = divide_up(outputs, kLanes<T>);
  const Scratch<Shuffle<T, Corners>> scratch(packets);
  const std::span table(scratch.data(), packets);
  // The last packet overlaps the one before.
  for (std::int64_t i = 0; i < packets; ++i) {
    if (!table[i].plan(job, std::min(i * kLanes<T>, outputs - kLanes<T>))) return false;
  }
  const std::int64_t channels = job.channels_last ? job.channels : job.planes();
  const std::int64_t bundles = divide_up(channels, kBundle);
  const std::int64_t samples = job.channels_last ? job.batch : 1;
  parallel_for(samples * bundles, kBundle * outputs, [&](std::int64_t begin, std::int64_t end) {
    // With room for a packet that sticks out of the last plane.
    const Zeros<T> planes(kBundle * inputs + kLanes<T>);
    for (std::int64_t item = begin; item < end; ++item) {
      const std::int64_t channel = item % bundles * kBundle;
      const std::int64_t count = std::min(kBundle, channels - channel);
      const T* const sample = image + item / bundles * channels * inputs;
      job.channels_last ? transpose(sample + channel, channels, planes.data(), inputs, inputs, count)
                        : void(std::copy_n(sample + channel * inputs, count * inputs, planes.data()));
      T* const out = result + (item / bundles * channels + channel) * outputs;
      for (std::int64_t plane = 0; plane < count; ++plane) {
        const T* const from = planes.data() + plane * inputs;
        T* const to = out + plane * outputs;
        for (const auto& shuffle : table) shuffle.apply(from, to);
      }
    }
  });
  return true;
}

}  // namespace

template <class T>
bool resample_small_planes(const Resampling& job, const T* image, T* result) {
  const std::int64_t inputs = job.rows.inputs * job.columns.inputs;
  const std::int64_t outputs = job.rows.outputs * job.columns.outputs;
  const std::int64_t planes = job.batch * job.channels;
  // Channels that lie last fill packets as they are, and gain less.
  const bool pays = job.channels_last ? planes >= 1024 && inputs >= 32 : planes >= 128;
  if (!pays || inputs > 256 || outputs > 1024 || outputs < kLanes<T>) return false;
  if (job.rows.blends()) return resample_with<4>(job, image, result);
  return job.columns.blends() ? resample_with<2>(job, image, result) : resample_with<1>(job, image, result);
}

template bool resample_small_planes(const Resampling&, const float*, float*);
template bool resample_small_planes(const Resampling&, const double*, double*);

}  // namespace tare::detail
