// mimalloc as Pinion configures it, and one question that its interface does not answer.

#define _DEFAULT_SOURCE
#define NDEBUG 1
#define MI_DEBUG 0
#define MI_BUILD_RELEASE 1

// Rust states each allocation's alignment, so small size classes can be 8 bytes apart, not 16.
#define MI_MAX_ALIGN_SIZE 8

// A page that a thread owns is released only when that thread looks at it, while keys are freed by
// any thread. So a thread takes back only this many pages of a size class.
#define MI_DEFAULT_PAGE_MAX_RECLAIM 16

// With huge pages all of a page is resident, and each thread has a page of every class that it
// uses. So there are no pages of 4 MiB, and those of 512 KiB take blocks of up to 128 KiB.
#define MI_ENABLE_LARGE_PAGES 0
#include "mimalloc.h"
#include "mimalloc/types.h"
#undef MI_MEDIUM_MAX_OBJ_SIZE
#define MI_MEDIUM_MAX_OBJ_SIZE (128 * MI_KiB)

// Eight size classes to each doubling from 64 bytes to 2 KiB, where most keys are, in place of
// four. That takes the twenty bins that large pages would use. build.rs puts both macros to use.
#define PINION_BIN(words, log) \
  ((log) < 8 ? 8 * (log) + ((words) >> ((log) - 3)) - 23 : 4 * (log) + ((words) >> ((log) - 2)) + 13)
#define FOUR(from, step) \
  QNULL(from + step), QNULL(from + 2 * step), QNULL(from + 3 * step), QNULL(from + 4 * step)
#define EIGHT(from, step) FOUR(from, step), FOUR(from + 4 * step, step)
#define MI_PAGE_QUEUES_EMPTY                                                                      \
  { QNULL(1), EIGHT(0, 1), EIGHT(8, 1), EIGHT(16, 2), EIGHT(32, 4), EIGHT(64, 8), EIGHT(128, 16), \
    FOUR(256, 64), FOUR(512, 128), FOUR(1024, 256), FOUR(2048, 512), FOUR(4096, 1024),            \
    FOUR(8192, 2048), QNULL(MI_LARGE_MAX_OBJ_WSIZE + 1), QNULL(MI_LARGE_MAX_OBJ_WSIZE + 2) }

#include "static.c"

#include <sys/resource.h>

// mimalloc reserves addresses 1 GiB at a time. Under a limit that is little more than that, stacks
// and the log's mapping would find none left. The priority puts this before the first allocation.
__attribute__((constructor(101))) static void pinion_fit_reservations(void) {
  struct rlimit addresses, data;
  if (getrlimit(RLIMIT_AS, &addresses) != 0 || getrlimit(RLIMIT_DATA, &data) != 0) return;
  const rlim_t limit = addresses.rlim_cur < data.rlim_cur ? addresses.rlim_cur : data.rlim_cur;
  const rlim_t step_kib = limit / 16 / MI_KiB;
  if (step_kib < MI_DEFAULT_ARENA_RESERVE) mi_option_set(mi_option_arena_reserve, (long)step_kib);
}

// Whether more than a sixteenth of the page that holds a live block is free. The page may belong to
// another thread, so its count may be stale.
bool pinion_page_is_sparse(const void* block) {
  const mi_page_t* page = _mi_ptr_page(block);
  const size_t used = __atomic_load_n(&page->used, __ATOMIC_RELAXED);
  return used * 16 < (size_t)page->reserved * 15;
}

// Keeps threads that free memory from also returning it to the kernel, which can take long.
void pinion_postpone_purges(long delay_ms) {
  mi_option_set(mi_option_purge_delay, delay_ms);
}
