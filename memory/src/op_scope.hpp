// Each thread knows which op it is running and for which line of the user's code. Tensors, nodes and errors take
// their origin from here, so ops that call other ops need not pass it on.
#pragma once

#include <tare/memory/call_site.hpp>

namespace tare::detail {

inline constinit thread_local Origin current_origin;

/// Opened by every public op. The outermost one wins, since that is the call that the user wrote.
class OpScope {
 public:
  OpScope(const char* op, const CallSite& site)
      : sets_op_(current_origin.op == nullptr), sets_site_(current_origin.site.file == nullptr) {
    if (sets_op_) current_origin.op = op;
    if (sets_site_) current_origin.site = site;
  }
  OpScope(const OpScope&) = delete;
  OpScope& operator=(const OpScope&) = delete;
  ~OpScope() {
    if (sets_op_) current_origin.op = nullptr;
    if (sets_site_) current_origin.site = Origin().site;
  }

 private:
  bool sets_op_;
  bool sets_site_;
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
