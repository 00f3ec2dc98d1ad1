#pragma once

#include <string>

namespace tare {

/// A line of the user's program. As a defaulted last argument it records where a function was called.
struct CallSite {
  // Keeps braced lists such as {0, 1} from converting to a CallSite.
  struct Here {
    explicit Here() = default;
  };

  constexpr CallSite(Here /*tag*/ = Here(), const char* path = __builtin_FILE(), int number = __builtin_LINE())
      : file(path), line(number) {}

  const char* file;
  int line;
};

/// "train.cpp:14", without the folders.
std::string to_string(const CallSite& site);

/// What made a tensor or a node of the graph.
struct Origin {
  const char* op = nullptr;
  CallSite site{CallSite::Here(), nullptr, 0};
  const char* module = nullptr;  ///< The library layer that ran the op, if any.
  bool backward = false;         ///< Whether it was the op's derivative.
};

/// "conv2d at train.cpp:14 (in Conv2d)".
std::string to_string(const Origin& origin);

}  // namespace tare
