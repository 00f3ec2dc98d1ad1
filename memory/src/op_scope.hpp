// Each thread knows which op it is running and for which line of the user's code. Tensors, nodes and errors take
// their origin from here, so ops that call other ops need not pass it on.
#pragma once

#include <cstdint>

#include <tare/memory/call_site.hpp>

namespace tare::detail {

inline constinit thread_local Origin current_origin;
/// Numbers the call that this thread is in, hooks and all, or is 0 between calls. No two calls have the same.
inline constinit thread_local std::uint64_t running_call = 0;
inline constinit thread_local std::uint64_t last_call = 0;

/// make_shared and emplace_back call a constructor from a line of their own, which says nothing to the user.
bool is_in_standard_library(const CallSite& site);

/// The start of a range of numbers for this thread alone.
std::uint64_t first_call();

/// Opened by every public op. The outermost one wins, since that is the call that the user wrote.
class OpScope {
 public:
  OpScope(const char* op, const CallSite& site)
      : sets_op_(current_origin.op == nullptr),
        sets_site_(current_origin.site.file == nullptr),
        sets_call_(running_call == 0) {
    if (sets_call_) running_call = last_call = (last_call != 0 ? last_call : first_call()) + 1;
    if (sets_op_) current_origin.op = op;
    if (sets_site_) current_origin.site = site;
  }
  OpScope(const OpScope&) = delete;
  OpScope& operator=(const OpScope&) = delete;
  ~OpScope() {
    if (sets_call_) running_call = 0;
    if (sets_op_) current_origin.op = nullptr;
    if (sets_site_) current_origin.site = Origin().site;
  }

 private:
  bool sets_op_;
  bool sets_site_;
  bool sets_call_;
};

/// Replaces the origin outright. An empty one hands control back to the user's code, whose own lines count again.
class OriginScope {
 public:
  explicit OriginScope(const Origin& origin = {}) : previous_(current_origin) { current_origin = origin; }
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;
  ~OriginScope() { current_origin = previous_; }

 private:
  Origin previous_;
};

}  // namespace tare::detail
