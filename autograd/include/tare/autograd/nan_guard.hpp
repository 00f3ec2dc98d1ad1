#pragma once

namespace tare {

/// Under it, the first op or derivative on this thread whose result has a NaN throws an Error that names its line.
/// Every result is read, so the program is slower, and waits for a GPU after each op.
class NanGuard {
 public:
  [[nodiscard]] NanGuard();
  NanGuard(const NanGuard&) = delete;
  NanGuard& operator=(const NanGuard&) = delete;
  ~NanGuard();

 private:
  bool previous_;
};

}  // namespace tare
