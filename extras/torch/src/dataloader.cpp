#include <future>

#include <torch/data/dataloader.h>

namespace torch::detail {

/// The destructor of each waits for its thread.
struct Jobs::Queue : std::deque<std::future<Result>> {};

Jobs::Jobs() : queue_(std::make_unique<Queue>()) {}
Jobs::~Jobs() = default;

void Jobs::start(std::function<Result()> job, bool has_thread) {
  queue_->push_back(std::async(has_thread ? std::launch::async : std::launch::deferred, std::move(job)));
}

Jobs::Result Jobs::take() {
  std::future<Result> oldest = std::move(queue_->front());
  queue_->pop_front();
  return oldest.get();
}

void Jobs::clear() { queue_->clear(); }
std::size_t Jobs::size() const { return queue_->size(); }

}  // namespace torch::detail

namespace torch::data::samplers {

SequentialSampler::SequentialSampler(std::size_t size) : order_(irange(size)) {}

void SequentialSampler::reset(optional<std::size_t> new_size) {
  if (new_size) order_ = irange(*new_size);
  index_ = 0;
}

optional<std::vector<std::size_t>> SequentialSampler::next(std::size_t batch_size) {
  if (index_ == order_.size()) return nullopt;
  const std::size_t first = std::exchange(index_, index_ + std::min(batch_size, order_.size() - index_));
  return std::vector(order_.data() + first, order_.data() + index_);
}

RandomSampler::RandomSampler(std::size_t size, Dtype /*of_indices*/) : SequentialSampler(size) {
  RandomSampler::reset();
}

void RandomSampler::reset(optional<std::size_t> new_size) {
  SequentialSampler::reset(new_size);
  order_ = randperm(std::ssize(order_), kCPU).to_vector<std::size_t>();
}

}  // namespace torch::data::samplers
