// The data, the model and the loops of one fold.
#pragma once

#include <functional>

#include <tare/tare.hpp>

#include "flags.hpp"

/// Images stay as bytes on the cpu, and go to the device a batch at a time.
tare::data::Example load_fashion_mnist(const Flags& flags);
tare::Tensor prepare(const tare::Tensor& images, tare::Device device);
tare::nn::Sequential make_model();
void train(const tare::nn::Sequential& model, const tare::data::Subset& samples, const Flags& flags,
           const std::function<void(std::int64_t step, std::int64_t steps)>& after_step);
double accuracy(const tare::nn::Sequential& model, const tare::data::Subset& samples, const Flags& flags);
