// A library for a test to load and unload. The name of this file lives in its memory.
#include <tare/base/call_site.hpp>

extern "C" void get_call_site(tare::CallSite* site) { *site = tare::CallSite(); }
