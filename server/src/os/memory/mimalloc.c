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
// uses. So there are no pages of 4 MiB, and the others take blocks of up to 128 KiB.
#define MI_ENABLE_LARGE_PAGES 0
#define PINION_BIN_COUNT 97U
#include "mimalloc.h"
#include "mimalloc/types.h"
#undef MI_MEDIUM_MAX_OBJ_SIZE
#define MI_MEDIUM_MAX_OBJ_SIZE (128 * MI_KiB)

// Eight size classes to each doubling from 64 bytes on, in place of four. A full segment of a table
// is 16 bytes over 36 KiB, so that class is a cache line larger. build.rs puts these to use.
#define SEGMENT_WORDS 4608
#define PINION_BIN(words, log) \
  (8 * (log) + ((words) >> ((log) - 3)) - 23 - ((words) / 8 == SEGMENT_WORDS / 8))
#define CLASS(words) QNULL((words) + ((words) == SEGMENT_WORDS ? 8 : 0))
#define FOUR(from, step) \
  CLASS(from + step), CLASS(from + 2 * step), CLASS(from + 3 * step), CLASS(from + 4 * step)
#define EIGHT(from, step) FOUR(from, step), FOUR(from + 4 * step, step)
#define DOUBLING(from) EIGHT(from, from / 8)
#define MI_PAGE_QUEUES_EMPTY                                                                       \
  { QNULL(1), EIGHT(0, 1), DOUBLING(8), DOUBLING(16), DOUBLING(32), DOUBLING(64), DOUBLING(128),   \
    DOUBLING(256), DOUBLING(512), DOUBLING(1024), DOUBLING(2048), DOUBLING(4096), DOUBLING(8192), \
    QNULL(MI_LARGE_MAX_OBJ_WSIZE + 1), QNULL(MI_LARGE_MAX_OBJ_WSIZE + 2) }

// The slices of 64 KiB in a page: the fewest that hold four blocks and leave under 1% over. With
// stock pages, of one slice or eight, up to a fifth is left over. No class needs more than fifteen.
static size_t pinion_page_slices(size_t block_size) {
  size_t bytes = MI_ARENA_SLICE_SIZE;
  while (bytes < 4 * block_size || bytes % block_size * 100 > bytes) bytes += MI_ARENA_SLICE_SIZE;
  return bytes / MI_ARENA_SLICE_SIZE;
}

#include "static.c"

_Static_assert(sizeof(mi_theap_t) <= MI_META_MAX_SIZE, "no thread could make its heap");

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
