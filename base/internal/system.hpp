// Every call that the core makes to the operating system.
#pragma once

#include <cstddef>
#include <string>
#include <typeinfo>

namespace tare::detail {

inline constexpr const char* kHostIsFull = "the host has no more memory to give";

/// Linux grants more pages than it has, and kills the process that touches them. So ask first.
bool host_has_room(std::size_t bytes) noexcept;

/// Fresh pages, or null if the system has none. `on_demand` ones count against it only once they are touched.
void* map_pages(std::size_t bytes, bool on_demand = false) noexcept;
/// Frees their memory, and keeps their addresses.
void discard_pages(void* pages, std::size_t bytes) noexcept;
void unmap_pages(void* pages, std::size_t bytes) noexcept;

/// Those that this process may run on, and no more than its container has time for.
int available_processors();

/// The name of a class, without its namespaces and template arguments.
std::string short_name_of(const std::type_info& type);

}  // namespace tare::detail
