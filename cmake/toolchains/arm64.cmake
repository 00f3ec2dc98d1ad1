# Builds for Linux on arm64 on Debian, and runs the tests under QEMU. scripts/check-platforms installs what it needs.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
# A processor that has NEON, and nothing later.
set(CMAKE_CROSSCOMPILING_EMULATOR /usr/bin/qemu-aarch64 -cpu cortex-a72)
# Of fmt, a cross build takes only the headers.
set(CMAKE_PREFIX_PATH ${CMAKE_PREFIX_PATH} /usr/lib/${CMAKE_HOST_SYSTEM_PROCESSOR}-linux-gnu/cmake)
