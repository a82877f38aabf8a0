// Runs a kernel with one fiber for each thread, and checks every access that it makes.
//
// Blocks run one after another, and each warp runs alone until it reaches a barrier, so a missing
// barrier shows in at least one of the two orders. Kernels are built with -fsanitize=kernel-address,
// which calls the functions at the end of this file before each load and store.

#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#include <vector>

namespace {

constexpr int WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 1 << 16;
// What a thread waits for. A positive number is the line of a barrier.
constexpr int SHUFFLE = -1, FINISHED = -2;

struct Region { uintptr_t start, bytes, writable; };
struct Fiber {
  jmp_buf state;
  int waits_for, distance;
  unsigned long long sent, received;
};

Fiber fibers[MOST_THREADS];
alignas(64) char stacks[MOST_THREADS][STACK_BYTES];
int fibers_made;
jmp_buf scheduler;
std::vector<Region> shared_memory;
const Region *regions, *regions_end;
void (*kernel)(void**);
void** arguments;
unsigned thread, block, blocks;
char failure[200];

void yield(int waits_for) {
  fibers[thread].waits_for = waits_for;
  if (!_setjmp(fibers[thread].state)) _longjmp(scheduler, 1);
}

void fiber_main() {
  for (;;) {
    yield(FINISHED);
    kernel(arguments);
  }
}

// Only the first switch to a fiber goes through ucontext, whose switches are system calls.
void make_fiber() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[thread];
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, fiber_main, 0);
  if (!_setjmp(scheduler)) setcontext(&context);
}

void resume() {
  if (!_setjmp(scheduler)) _longjmp(fibers[thread].state, 1);
}

bool fail(const char* what) {
  snprintf(failure, sizeof failure, "%s, in thread %u of block %u", what, thread, block);
  fibers_made = 0;  // They are stuck in the middle of this kernel.
  return false;
}

bool run_warp(int first, bool backwards) {
  Fiber* lanes = fibers + first;
  for (;;) {
    for (int k = 0; k < WARP; ++k) {
      thread = first + (backwards ? WARP - 1 - k : k);
      resume();
      if (*failure) return false;
    }
    for (int k = 0; k < WARP; ++k)
      if (lanes[k].waits_for != lanes->waits_for) return fail("a warp diverged at a barrier or shuffle");
    if (lanes->waits_for != SHUFFLE) return true;
    for (int k = 0; k < WARP; ++k) lanes[k].received = lanes[k ^ lanes[k].distance].sent;
  }
}

bool run_block(int threads, bool backwards) {
  for (size_t k = 0; k < shared_memory.size(); ++k)
    memset((void*)shared_memory[k].start, backwards ? 0xff : 0x7b, shared_memory[k].bytes);
  do {
    for (int k = 0; k < threads; k += WARP)
      if (!run_warp(backwards ? threads - WARP - k : k, backwards)) return false;
    for (int k = 0; k < threads; k += WARP)
      if (fibers[k].waits_for != fibers->waits_for) return fail("a block diverged at a barrier");
  } while (fibers->waits_for != FINISHED);
  return true;
}

bool holds(const Region& region, uintptr_t address, size_t bytes) {
  return address - region.start < region.bytes && address - region.start + bytes <= region.bytes;
}

void check(uintptr_t address, size_t bytes, bool writes) {
  if (address - (uintptr_t)stacks[thread] < STACK_BYTES || !kernel) return;
  bool known = false;
  for (const Region* region = regions; region != regions_end && !known; ++region)
    known = holds(*region, address, bytes) && (region->writable || !writes);
  for (size_t k = 0; k < shared_memory.size() && !known; ++k)
    known = holds(shared_memory[k], address, bytes);
  if (!known)
    fail(writes ? "a store out of bounds" : "a load out of bounds");
  else if (address % bytes)
    fail("a misaligned access");
  if (*failure) yield(FINISHED);
}

}  // namespace

extern "C" {

// Returns what went wrong, or an empty text. `shared` are the kernel's own variables.
const char* launch(void (*entry)(void**), void** args, unsigned grid, int threads, int backwards,
                   const Region* global, int count, const Region* shared, int shared_count) {
  for (*failure = 0; fibers_made < threads; ++fibers_made) thread = fibers_made, make_fiber();
  kernel = entry, arguments = args, blocks = grid, regions = global, regions_end = global + count;
  shared_memory.assign(shared, shared + shared_count);
  for (unsigned k = 0; k < blocks; ++k) {
    block = backwards ? blocks - 1 - k : k;
    if (!run_block(threads, backwards)) break;
  }
  kernel = nullptr;
  return failure;
}

struct Dim { unsigned x; };
Dim thread_index() { return {thread}; }
Dim block_index() { return {block}; }
Dim grid_size() { return {blocks}; }
void wait_for_block(int line) { yield(line); }

unsigned long long swap_in_warp(unsigned long long bits, unsigned members, int distance) {
  if (members != ~0u || distance >= WARP) fail("a shuffle that is not among one whole warp");
  fibers[thread].sent = bits, fibers[thread].distance = distance;
  yield(SHUFFLE);
  return fibers[thread].received;
}

#define ACCESS(bytes)                                                              \
  void __asan_load##bytes##_noabort(uintptr_t at) { check(at, bytes, false); }     \
  void __asan_store##bytes##_noabort(uintptr_t at) { check(at, bytes, true); }
ACCESS(1) ACCESS(2) ACCESS(4) ACCESS(8) ACCESS(16)
void __asan_loadN_noabort(uintptr_t at, size_t bytes) { check(at, bytes, false); }
void __asan_storeN_noabort(uintptr_t at, size_t bytes) { check(at, bytes, true); }
void __asan_handle_no_return() {}

// A library reports its static variables, which are its shared memory, when it is loaded.
struct Global { uintptr_t start, bytes, padded; const char *name, *module; uintptr_t more[3]; };
const Global* loaded_globals;
size_t loaded_count;
void __asan_register_globals(const Global* globals, size_t count) {
  loaded_globals = globals, loaded_count = count;
}
void __asan_unregister_globals(const Global*, size_t) {}

int take_shared_memory(Region* found, int most) {
  int count = 0;
  for (size_t k = 0; k < loaded_count && count < most; ++k)
    if (strcmp(loaded_globals[k].name, "THREADS"))
      found[count++] = {loaded_globals[k].start, loaded_globals[k].bytes, 1};
  loaded_count = 0;
  return count;
}
}
