// On macOS, int64_t is `long long`, and so not the same type as ptrdiff_t. The preset libcxx includes this file first, in
// place of glibc's definitions, to find the code that takes them for the same.
#define _BITS_STDINT_INTN_H
#define _BITS_STDINT_UINTN_H
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
