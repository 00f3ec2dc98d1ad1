// Each thread knows which op it is running and for which line of the user's code. Tensors, nodes and errors take
// their origin from here, so ops that call other ops need not pass it on.
#pragma once

#include <cstdint>

#include <tare/base/call_site.hpp>

namespace tare::detail {

inline constinit thread_local Origin current_origin;
/// Numbers the call that this thread is in, hooks and all, or is 0 between calls. No two calls have the same.
inline constinit thread_local std::uint64_t running_call = 0;
inline constinit thread_local std::uint64_t last_call = 0;

/// make_shared and emplace_back call a constructor from a line of their own, which says nothing to the user.
bool is_in_standard_library(const CallSite& site);

/// A copy of the text that lasts as long as the program. A literal does not, if its shared library is unloaded.
const char* intern(const char* text);
inline CallSite intern(const CallSite& site) { return {CallSite::Here(), intern(site.file), site.line}; }

/// Threads are numbered from 1, and the high bits of a call's number are its thread's.
std::uint64_t this_thread_number();
inline constexpr int kBitsForCalls = 40;
inline std::uint64_t thread_of_call(std::uint64_t call) { return call >> kBitsForCalls; }

/// The seam through which a stepper looks at a thread's tensors between its calls.
class CallObserver {
 public:
  /// A line of the user's is about to call an op or a module.
  virtual void before_call(const char* op, const CallSite& site) noexcept = 0;
  virtual void after_op() noexcept = 0;
  /// backward() is about to run the node that has this number.
  virtual void before_node(std::uint64_t birth) noexcept = 0;

 protected:
  ~CallObserver() = default;
};
inline constinit thread_local CallObserver* call_observer = nullptr;

/// Opened by every public op. The outermost one wins, since that is the call that the user wrote.
class OpScope {
 public:
  OpScope(const char* op, const CallSite& site)
      : sets_op_(current_origin.op == nullptr),
        sets_site_(current_origin.site.file == nullptr),
        sets_call_(running_call == 0) {
    if (call_observer != nullptr && sets_site_) call_observer->before_call(op, site);
    if (sets_site_) current_origin.site = intern(site);
    if (sets_op_) current_origin.op = op;
    if (sets_call_ && last_call == 0) this_thread_number();
    if (sets_call_) running_call = ++last_call;
  }
  OpScope(const OpScope&) = delete;
  OpScope& operator=(const OpScope&) = delete;
  ~OpScope() {
    if (sets_call_) running_call = 0;
    if (sets_op_) current_origin.op = nullptr;
    if (sets_site_) current_origin.site = Origin().site;
    if (call_observer != nullptr && sets_op_) call_observer->after_op();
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
