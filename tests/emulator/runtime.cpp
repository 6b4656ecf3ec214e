// Runs a kernel's threads as fibers, one block at a time, and checks their memory accesses.
//
// A warp runs as far ahead of the others as its barriers allow, and successive blocks take the
// warps in opposite orders, so a missing __syncthreads() tends to give a wrong result.

#include <setjmp.h>
#include <ucontext.h>

#include <cmath>
#include <cstdint>

struct Dim { unsigned x, y; };

extern "C" {
Dim emulator_thread, emulator_block, emulator_block_size;
}

namespace {

constexpr int WARP = 32, MAX_THREADS = 1024, STACK_BYTES = 32 << 10;

enum State { READY, AT_SHUFFLE, AT_BARRIER, DONE };

struct Fiber {
  jmp_buf context;
  State state;
  uint64_t offered, received;
  int partner;
};

Fiber fibers[MAX_THREADS];
alignas(64) char stacks[MAX_THREADS][STACK_BYTES];
jmp_buf scheduler;
int running;

void (*kernel)(void**);
void** arguments;
const uintptr_t* arrays;  // Pairs of bounds, ended by a zero.
uintptr_t library[2];
const char* fault;

// Contexts are made by makecontext, but switched by longjmp, which needs no system call.
void yield(State state) {
  fibers[running].state = state;
  if (!_setjmp(fibers[running].context)) _longjmp(scheduler, 1);
}

void fail(const char* reason) {
  fault = reason;
  _longjmp(scheduler, 1);
}

void serve() {
  for (;;) {
    yield(DONE);
    kernel(arguments);
  }
}

void start(int thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[thread], 0, STACK_BYTES};
  makecontext(&context, serve, 0);
  running = thread;
  if (!_setjmp(scheduler)) setcontext(&context);
}

void resume(int thread) {
  running = thread;
  emulator_thread = {thread % emulator_block_size.x, thread / emulator_block_size.x};
  if (!_setjmp(scheduler)) _longjmp(fibers[thread].context, 1);
}

// Until each of the warp's threads is done or at a barrier.
void run_warp(int first, int end) {
  for (;;) {
    int shuffling = 0;
    for (int thread = first; thread < end && !fault; ++thread) {
      if (fibers[thread].state == READY) resume(thread);
      shuffling += fibers[thread].state == AT_SHUFFLE;
    }
    if (fault || shuffling == 0) return;
    if (shuffling != WARP) {
      fault = "a shuffle was not reached by the whole warp";
      return;
    }
    for (int thread = first; thread < end; ++thread) {
      fibers[thread].received = fibers[fibers[thread].partner].offered;
      fibers[thread].state = READY;
    }
  }
}

void run_block(int threads, bool backwards) {
  const int warps = (threads + WARP - 1) / WARP;
  for (;;) {
    for (int thread = 0; thread < threads; ++thread) fibers[thread].state = READY;
    for (int turn = 0; turn < warps; ++turn) {
      const int first = WARP * (backwards ? warps - 1 - turn : turn);
      run_warp(first, first + WARP < threads ? first + WARP : threads);
    }
    int waiting = 0;
    for (int thread = 0; thread < threads; ++thread) waiting += fibers[thread].state == AT_BARRIER;
    if (fault || waiting == 0) return;
    if (waiting != threads) {
      fault = "a barrier was not reached by the whole block";
      return;
    }
  }
}

inline void check(uintptr_t address, uintptr_t size) {
  if (address - uintptr_t(stacks[running]) < STACK_BYTES) return;
  for (const uintptr_t* bounds = arrays; *bounds; bounds += 2)
    if (address >= bounds[0] && address + size <= bounds[1]) return;
  if (address >= library[0] && address < library[1]) return;
  const Dim* const indices[] = {&emulator_thread, &emulator_block, &emulator_block_size};
  for (const Dim* dim : indices)
    if (address - uintptr_t(dim) < sizeof(Dim)) return;
  fail("an access was out of bounds");
}

}  // namespace

extern "C" {

// `shape` is the number of blocks, and the threads along x and y. Returns null or what went wrong.
const char* emulator_launch(void (*entry)(void**), void** buffers, const uint64_t* shape,
                            void (*image)(uintptr_t*), const uintptr_t* bounds) {
  static int started = 0;
  const int threads = shape[1] * shape[2];
  for (; started < threads; ++started) start(started);

  kernel = entry, arguments = buffers, arrays = bounds, fault = nullptr;
  image(library);
  emulator_block_size = {unsigned(shape[1]), unsigned(shape[2])};
  for (unsigned block = 0; block < shape[0] && !fault; ++block) {
    emulator_block = {block, 0};
    run_block(threads, block % 2);
  }
  if (fault) started = 0;  // The fibers were left in the middle of the kernel.
  return fault;
}

void emulator_barrier() { yield(AT_BARRIER); }

uint64_t emulator_shuffle(unsigned mask, uint64_t value, int lane_bits) {
  if (mask != 0xffffffffu || lane_bits >= WARP) fail("only shuffles of a whole warp are emulated");
  fibers[running].offered = value;
  fibers[running].partner = running ^ lane_bits;
  yield(AT_SHUFFLE);
  return fibers[running].received;
}

// PTX's conversions, in arithmetic: g++ has no half type before release 12.
float cvt_f32_f16(uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                     : exponent == 0 ? std::ldexp(float(fraction), -24)
                                     : std::ldexp(float(fraction + 1024), exponent - 25);
  return bits >> 15 ? -size : size;
}

uint16_t cvt_rn_f16_f32(float x) {
  const int sign = std::signbit(x) ? 0x8000 : 0;
  const float size = std::fabs(x);
  if (std::isnan(x)) return 0x7fff;
  if (size >= 65520) return sign | 0x7c00;
  const int exponent = size < 0x1p-14f ? -14 : std::ilogb(size);
  // A significand that rounds up to 2048 carries into the exponent.
  return sign | (((exponent + 14) << 10) + int(std::nearbyint(std::ldexp(size, 10 - exponent))));
}

#define CHECKS(size)                                                        \
  void __asan_load##size##_noabort(uintptr_t at) { check(at, size); } \
  void __asan_store##size##_noabort(uintptr_t at) { check(at, size); }
CHECKS(1) CHECKS(2) CHECKS(4) CHECKS(8) CHECKS(16)
void __asan_loadN_noabort(uintptr_t at, uintptr_t size) { check(at, size); }
void __asan_storeN_noabort(uintptr_t at, uintptr_t size) { check(at, size); }
void __ubsan_handle_type_mismatch_v1(void*, void*) { fail("an access was misaligned"); }
}
