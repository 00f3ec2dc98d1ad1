// The public headers must compile among the macros of <windows.h>.
#include <algorithm>
#include <cmath>
#include <functional>
#include <iostream>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <span>
#include <vector>

#ifdef _WIN32
#include <windows.h>
#endif

// MSVC's has these too. GCC's standard headers, unlike MSVC's, cannot stand them, and so came first.
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define small char

#include <tare/tare.hpp>

static_assert(max(1, 2) == 2, "the program keeps its macros");
