// All of tare.
#pragma once

#include <tare/autograd/linear_cross_entropy.hpp>
#include <tare/autograd/saving.hpp>
#include <tare/core.hpp>
#include <tare/inspect/explain.hpp>
#include <tare/inspect/graphviz.hpp>
#include <tare/inspect/imitate.hpp>
#include <tare/inspect/largest_batch.hpp>
#include <tare/inspect/leak_watch.hpp>
#include <tare/inspect/names.hpp>
#include <tare/inspect/recording.hpp>
#include <tare/inspect/steps.hpp>
#include <tare/nn/attention.hpp>
#include <tare/nn/csv.hpp>
#include <tare/nn/grad_scaler.hpp>
#include <tare/nn/idx.hpp>
#include <tare/nn/images.hpp>
#include <tare/nn/init.hpp>
#include <tare/nn/more_optimizers.hpp>
#include <tare/nn/more_schedules.hpp>
#include <tare/nn/npy.hpp>
#include <tare/nn/recurrent.hpp>
#include <tare/nn/safetensors.hpp>
#include <tare/nn/save.hpp>
#include <tare/nn/sequential.hpp>
#include <tare/nn/splits.hpp>
