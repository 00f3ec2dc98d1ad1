#include <algorithm>

#include <tare/nn/data_loader.hpp>

#include "memory/src/fail.hpp"
#include "nn/src/order.hpp"

namespace tare {

/// One pass over a dataset. It owns all that it needs, so it may outlive its loader.
class detail::Epoch {
 public:
  Epoch(std::shared_ptr<const data::Dataset> dataset, data::Indices order, std::int64_t batch_size, CallSite site)
      : dataset_(std::move(dataset)), order_(std::move(order)), batch_size_(batch_size), site_(site) {}

  bool done() const { return start_ == std::ssize(order_); }

  data::Example& batch() {
    const OpScope scope("DataLoader", site_);
    if (done()) fail("the epoch is over; compare the iterator with end() before reading it");
    if (!batch_) batch_ = dataset_->get_batch({order_.begin() + start_, order_.begin() + batch_end()});
    return *batch_;
  }

  void advance() {
    batch_.reset();
    start_ = batch_end();
  }

 private:
  std::int64_t batch_end() const { return start_ + std::min(batch_size_, std::ssize(order_) - start_); }

  std::shared_ptr<const data::Dataset> dataset_;
  data::Indices order_;
  std::int64_t batch_size_;
  CallSite site_;
  std::int64_t start_ = 0;
  std::optional<data::Example> batch_;
};

namespace data {

Example& DataLoader::Iterator::operator*() const { return epoch_->batch(); }

DataLoader::Iterator& DataLoader::Iterator::operator++() {
  epoch_->advance();
  return *this;
}

bool DataLoader::Iterator::operator==(std::default_sentinel_t /*end*/) const { return !epoch_ || epoch_->done(); }

DataLoader::DataLoader(std::shared_ptr<const Dataset> dataset, const DataLoaderOptions& options, CallSite site)
    : dataset_(std::move(dataset)), options_(options), site_(site) {
  const detail::OpScope scope("DataLoader", site);
  if (!dataset_) detail::fail("the dataset is a null pointer; pass a dataset");
  if (options.batch_size < 1) detail::fail("batch_size is {}, but must be positive", options.batch_size);
}

std::int64_t DataLoader::size() const {
  const std::int64_t samples = dataset_->size();
  return samples / options_.batch_size + (!options_.drop_last && samples % options_.batch_size != 0 ? 1 : 0);
}

DataLoader::Iterator DataLoader::begin() const {
  Indices order = detail::sample_order(dataset_->size(), options_.shuffle, options_.seed, epochs_begun_++);
  if (options_.drop_last) order.resize(size() * options_.batch_size);
  Iterator first;
  first.epoch_ = std::make_shared<detail::Epoch>(dataset_, std::move(order), options_.batch_size, site_);
  return first;
}

}  // namespace data
}  // namespace tare
