/* Counters that threads share without a lock. count_up returns the value before. */
#if defined(_MSC_VER)
#include <windows.h>
#define count_up(counter) (InterlockedIncrement(counter) - 1)
#define read_count(counter) InterlockedOr(counter, 0)
#define give_way() SwitchToThread()
#else
#include <sched.h>
#define count_up(counter) __atomic_fetch_add(counter, 1, __ATOMIC_ACQ_REL)
#define read_count(counter) __atomic_load_n(counter, __ATOMIC_ACQUIRE)
#define give_way() sched_yield()
#endif
