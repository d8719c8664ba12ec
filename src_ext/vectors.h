/* Vector types for kernels.pyx. setup.py sets REAL and VECTOR_BYTES for each build. */
typedef REAL real;

#if defined(__GNUC__)
/* The kernels rely on inlining to turn a row's depth into a constant. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))

typedef real vec __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));
#define LANES ((int)(VECTOR_BYTES / sizeof(real)))
#define LANE(v, i) ((v)[i])
#define prefetch(address) __builtin_prefetch(address)
#else
typedef real vec; /* No vector extensions: the same code, one lane wide. */
#define LANES 1
#define LANE(v, i) (v)
#define prefetch(address) ((void)0)
#endif

static CYTHON_INLINE vec splat(real x) { vec zero = {0}; return x - zero; }

/* swap: lane i receives lane i ^ distance. upper: 1 where i has that bit set, else 0. */
#if defined(__GNUC__) && !defined(__clang__)
typedef __typeof__(__builtin_choose_expr(sizeof(real) == 4, 0, 0LL)) lane_number;
typedef lane_number lane_numbers __attribute__((vector_size(VECTOR_BYTES)));
static const union { lane_number all[16]; lane_numbers v; }
    counting = {{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}};

static CYTHON_INLINE vec swap(vec v, int distance) {
    return __builtin_shuffle(v, counting.v ^ distance);
}
static CYTHON_INLINE vec upper(int bit) {
    return __builtin_convertvector(-((counting.v & bit) != 0), vec);
}
#else
static CYTHON_INLINE vec swap(vec v, int distance) {
    vec out = v;
    for (int i = 0; i < LANES; i++) LANE(out, i) = LANE(v, i ^ distance);
    return out;
}
static CYTHON_INLINE vec upper(int bit) {
    vec out = {0};
    for (int i = 0; i < LANES; i++) LANE(out, i) = (i & bit) != 0;
    return out;
}
#endif

#if defined(__GNUC__) && defined(__x86_64__)
#define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define HAS_AVX512 (HAS_AVX2 && __builtin_cpu_supports("avx512f"))
#else
#define HAS_AVX2 0
#define HAS_AVX512 0
#endif
