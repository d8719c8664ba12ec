/* Vector types for kernels.pyx. setup.py sets REAL and VECTOR_BYTES for each build. */
typedef REAL real;

#if defined(__GNUC__)
/* The kernels rely on inlining to turn a row's depth into a constant. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))

typedef real vec __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real)), may_alias));
#define LANES ((int)(VECTOR_BYTES / sizeof(real)))
#define LANE(v, i) ((v)[i])
#else
typedef real vec; /* No vector extensions: the same code, one lane wide. */
#define LANES 1
#define LANE(v, i) (v)
#endif

static CYTHON_INLINE vec splat(real x) { vec zero = {0}; return x - zero; }

/* Lane i receives lane i ^ distance. */
static CYTHON_INLINE vec swap(vec v, int distance) {
#if defined(__GNUC__) && !defined(__clang__)
    __typeof__(v < v) source;
    for (int i = 0; i < LANES; i++) source[i] = i ^ distance;
    return __builtin_shuffle(v, source);
#else
    vec out = v;
    for (int i = 0; i < LANES; i++) LANE(out, i) = LANE(v, i ^ distance);
    return out;
#endif
}

/* 1 in the lanes whose index has this bit set, else 0. */
static CYTHON_INLINE vec upper(int bit) {
    vec out = {0};
    for (int i = 0; i < LANES; i++) LANE(out, i) = (i & bit) != 0;
    return out;
}

#if defined(__GNUC__) && defined(__x86_64__)
#define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#define HAS_AVX512 (HAS_AVX2 && __builtin_cpu_supports("avx512f"))
#else
#define HAS_AVX2 0
#define HAS_AVX512 0
#endif
