// Runs a kernel with one fiber for each thread.
//
// Blocks run one after another, and each warp runs alone until it reaches a barrier. A checked kernel
// runs in both orders, so a missing barrier shows in at least one. It is built with
// -fsanitize=kernel-address, which calls the functions at the end of this file before each access.

#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#include <vector>

struct Dim { unsigned x, y, z; };
struct Region { uintptr_t start, bytes, writable; };
// As compiling.py lays it out.
struct Kernel {
  void (*entry)(void** arguments, const int* ranks, int* sizes);
  const int* ranks;
  const Region* shared;
  int shared_count, has_barriers, has_atomics;
};
struct Launch {
  const Kernel* kernel;
  Dim blocks, threads;
  void** arguments;
  // The memory that it may touch, or null if it is not checked.
  const std::vector<Region>* regions;
};

extern "C" {
struct Position { Dim thread, block, threads, blocks; unsigned number; } sim_position;
}

namespace {

constexpr int WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 1 << 17;
// What a thread waits for. A positive number is the line of a barrier.
constexpr int NOTHING = 0, ITS_WARP = -1, FINISHED = -2;

struct Fiber {
  jmp_buf state;
  int waits_for;
  unsigned long long brings;
};

Fiber fibers[MOST_THREADS];
alignas(64) char stacks[MOST_THREADS][STACK_BYTES];
unsigned fibers_made;
jmp_buf scheduler;
unsigned long long brought[WARP];
const Launch* running;
char failure[200];
unsigned& thread = sim_position.number;

Dim digits(uint64_t k, Dim size) {
  if (size.y * size.z == 1) return {unsigned(k), 0, 0};
  return {unsigned(k % size.x), unsigned(k / size.x % size.y), unsigned(k / size.x / size.y)};
}

void become(unsigned number) { thread = number, sim_position.thread = digits(number, running->threads); }
void run_thread() { running->kernel->entry(running->arguments, running->kernel->ranks, nullptr); }

void yield(int waits_for) {
  fibers[thread].waits_for = waits_for;
  if (!_setjmp(fibers[thread].state)) _longjmp(scheduler, 1);
}

// Only the first switch to a fiber goes through ucontext, whose switches are system calls.
void make_fiber() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[thread];
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, [] { for (;;) yield(FINISHED), run_thread(); }, 0);
  if (!_setjmp(scheduler)) setcontext(&context);
}

void resume() {
  if (!_setjmp(scheduler)) _longjmp(fibers[thread].state, 1);
}

bool fail(const char* what) {
  snprintf(failure, sizeof failure, "%s, in thread %u of block %u", what, thread, sim_position.block.x);
  fibers_made = 0;  // They are stuck in the middle of this kernel.
  return false;
}

bool run_warp(int first, int count, bool backwards) {
  Fiber* lanes = fibers + first;
  for (bool met = true; met;) {
    for (int k = 0; k < count; ++k) {
      int lane = backwards ? count - 1 - k : k;
      if (lanes[lane].waits_for == NOTHING) become(first + lane), resume();
      if (*failure) return false;
    }
    for (int k = 0; k < count && running->regions; ++k)
      if (lanes[k].waits_for != lanes->waits_for) return fail("a warp diverged at a barrier or shuffle");
    met = false;
    for (int k = 0; k < WARP; ++k) {
      bool is_there = k < count && lanes[k].waits_for == ITS_WARP;
      brought[k] = is_there ? lanes[k].brings : 0;
      if (is_there) lanes[k].waits_for = NOTHING, met = true;
    }
  }
  return true;
}

bool run_block(int threads, bool backwards) {
  const Kernel& kernel = *running->kernel;
  if (!running->regions && !kernel.has_barriers) {
    for (int k = 0; k < threads; ++k) become(k), run_thread();
    return true;
  }
  for (; fibers_made < threads; ++fibers_made) thread = fibers_made, make_fiber();
  for (int k = 0; k < kernel.shared_count; ++k)
    memset((void*)kernel.shared[k].start, backwards ? 0xff : 0x7b, kernel.shared[k].bytes);
  for (int k = 0; k < threads; ++k) fibers[k].waits_for = NOTHING;
  for (bool waiting = true; waiting;) {
    for (int warps = (threads + WARP - 1) / WARP, k = 0; k < warps; ++k) {
      int first = WARP * (backwards ? warps - 1 - k : k);
      if (!run_warp(first, threads - first < WARP ? threads - first : WARP, backwards)) return false;
    }
    for (int k = 0; k < threads && running->regions; k += WARP)
      if (fibers[k].waits_for != fibers->waits_for) return fail("a block diverged at a barrier");
    waiting = false;
    for (int k = 0; k < threads; ++k)
      if (fibers[k].waits_for != FINISHED) fibers[k].waits_for = NOTHING, waiting = true;
  }
  return true;
}

bool run_grid(bool backwards) {
  Dim grid = sim_position.blocks = running->blocks, block = sim_position.threads = running->threads;
  for (uint64_t blocks = uint64_t(grid.x) * grid.y * grid.z, k = 0; k < blocks; ++k) {
    sim_position.block = digits(backwards ? blocks - 1 - k : k, grid);
    if (!run_block(block.x * block.y * block.z, backwards)) return false;
  }
  return true;
}

std::vector<char> written_memory() {
  std::vector<char> contents;
  for (const Region& region : *running->regions)
    if (region.writable) contents.insert(contents.end(), (char*)region.start, (char*)region.start + region.bytes);
  return contents;
}

void run_both_ways() {
  std::vector<char> before = written_memory();
  if (!run_grid(false)) return;
  std::vector<char> forwards = written_memory();
  const char* from = before.data();
  for (const Region& region : *running->regions)
    if (region.writable) memcpy((void*)region.start, from, region.bytes), from += region.bytes;
  if (run_grid(true) && written_memory() != forwards)
    strcpy(failure, "a race: the result depends on the order of the threads");
}

bool holds(const Region& region, uintptr_t address, size_t bytes) {
  return address - region.start < region.bytes && address - region.start + bytes <= region.bytes;
}

void check(uintptr_t address, size_t bytes, bool writes) {
  if (address - (uintptr_t)stacks[thread] < STACK_BYTES || !running || !running->regions) return;
  if (address - (uintptr_t)&sim_position < sizeof sim_position) return;
  bool known = false;
  for (const Region *region = running->regions->data(), *end = region + running->regions->size();
       region != end && !known; ++region)
    known = holds(*region, address, bytes) && (region->writable || !writes);
  for (int k = 0; k < running->kernel->shared_count && !known; ++k)
    known = holds(running->kernel->shared[k], address, bytes);
  if (!known)
    fail(writes ? "a store out of bounds" : "a load out of bounds");
  else if (address % bytes)
    fail("a misaligned access");
  if (*failure) yield(FINISHED);
}

}  // namespace

// Returns what went wrong, or an empty text.
const char* run(const Launch& launch) {
  *failure = 0, running = &launch;
  if (launch.regions && !launch.kernel->has_atomics)
    run_both_ways();
  else
    run_grid(false);
  running = nullptr;
  return failure;
}

extern "C" {

void sim_wait_for_block(int line) { yield(line); }

const unsigned long long* sim_meet(unsigned long long bits) {
  fibers[thread].brings = bits;
  return yield(ITS_WARP), brought;
}

// The value that another lane of this thread's group of `width` has; its own if there is none.
unsigned long long sim_shuffle(unsigned long long bits, unsigned members, int lane, int width) {
  if (running->regions && members != ~0u) fail("a shuffle that is not among one whole warp");
  const unsigned long long* all = sim_meet(bits);
  return lane < 0 || lane >= width ? bits : all[thread % WARP / width * width + lane];
}

// for_cupy.h describes the arguments.
void* sim_element(intptr_t* words, int rank, const intptr_t* indexer, intptr_t position) {
  if (rank < 0) return words;
  intptr_t address = words[0];
  for (int axis = rank; axis-- > 1; position /= indexer[1 + axis])
    address += position % indexer[1 + axis] * words[2 + rank + axis];
  return (void*)(address + (rank ? position * words[2 + rank] : 0));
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
