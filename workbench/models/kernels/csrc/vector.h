/* Vectors of floats, as wide as the instruction set that is compiled for. For clang and gcc. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* EACH_LANE(f, x) is the list f(0, x), f(1, x), ... */
#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 16
#define larger _mm512_max_ps
#define EACH_LANE(f, x) FOUR(f, x, 0), FOUR(f, x, 4), FOUR(f, x, 8), FOUR(f, x, 12)
#elif defined(__AVX2__) && defined(__FMA__)
#include <immintrin.h>
#define LANES 8
#define larger _mm256_max_ps
#define EACH_LANE(f, x) FOUR(f, x, 0), FOUR(f, x, 4)
#elif defined(__aarch64__)
#include <arm_neon.h>
#define LANES 4
#define larger vmaxq_f32
#define EACH_LANE(f, x) FOUR(f, x, 0)
#else
#error "needs AVX2 or NEON"
#endif
#define FOUR(f, x, n) f(n, x), f(n + 1, x), f(n + 2, x), f(n + 3, x)

typedef float vec __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t ints __attribute__((vector_size(4 * LANES), aligned(4)));
typedef uint32_t bits __attribute__((vector_size(4 * LANES), aligned(4)));

#define AT(pointer) (*(vec *)(pointer))
#define INLINE static inline __attribute__((always_inline))
#define PRAGMA(text) _Pragma(#text)

/* UNROLL is for a loop of at most 32 turns, whose count is a constant once it is inlined. */
#ifdef __clang__
#define UNROLL PRAGMA(clang loop unroll(full))
#else
#define UNROLL PRAGMA(GCC unroll 32)
#endif
#define UNROLL_BY(count) PRAGMA(GCC unroll count)

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

INLINE int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }
