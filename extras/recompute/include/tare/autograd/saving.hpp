// All the ways to keep less of what ops save for backward. docs/fitting.md compares them.
#pragma once

#include <tare/recompute/checkpoint.hpp>
#include <tare/recompute/offload_guard.hpp>
#include <tare/recompute/recompute_guard.hpp>
#include <tare/recompute/saved_tensor_hooks.hpp>
