/* How the dtype of this translation unit is stored (`element`) and computed (`real`). */
#ifndef BO_SIMD_TYPES_H
#define BO_SIMD_TYPES_H

#include "base/common.h"

#if defined(BO_DTYPE_float16) || defined(BO_DTYPE_bfloat16)
typedef uint16_t element;
#define IS_FLOAT 1
#elif defined(BO_DTYPE_float32)
typedef float element;
#define IS_FLOAT 1
#elif defined(BO_DTYPE_float64)
typedef double element;
#define IS_FLOAT 1
#define IS_64_BIT 1
#elif defined(BO_DTYPE_int8)
typedef uint8_t element;
#elif defined(BO_DTYPE_int16)
typedef uint16_t element;
#elif defined(BO_DTYPE_int32)
typedef uint32_t element;
#elif defined(BO_DTYPE_int64)
typedef uint64_t element;
#define IS_64_BIT 1
#else
#error "define one BO_DTYPE_<name>"
#endif

#ifndef IS_FLOAT
#define IS_FLOAT 0
#endif

#if IS_64_BIT
#define BY_WIDTH(for_32_bits, for_64_bits) for_64_bits
typedef int64_t lane_int;
typedef uint64_t lane_uint;
#else
#define BY_WIDTH(for_32_bits, for_64_bits) for_32_bits
typedef int32_t lane_int;
typedef uint32_t lane_uint;
#endif

#if IS_FLOAT && IS_64_BIT
typedef double real;
#elif IS_FLOAT
typedef float real;
#else
typedef lane_int real;
#endif

#if IS_FLOAT
#define LOWEST (-(real)__builtin_inf())
#elif IS_64_BIT
#define LOWEST INT64_MIN
#else
#define LOWEST INT32_MIN
#endif

enum { ELEMENT_BYTES = sizeof(element), REAL_BYTES = sizeof(real) };

#endif
