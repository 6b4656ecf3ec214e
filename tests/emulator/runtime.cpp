// Runs a kernel's threads as fibers, one block at a time, and checks their memory accesses.
//
// A warp runs as far ahead of the others as its barriers allow, and successive blocks take the
// warps in opposite orders, so a missing __syncthreads() tends to give a wrong result.

#include <setjmp.h>
#include <ucontext.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <initializer_list>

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

// The instructions of a whole warp, with the fragments that the PTX manual gives each lane.

static uint32_t registers[MAX_THREADS][6];

// After this, each lane may read the others' registers, until its next shuffle.
static uint32_t (*warp_registers(std::initializer_list<uint32_t> own))[6] {
  yield(AT_SHUFFLE);
  std::memcpy(registers[running], own.begin(), own.size() * sizeof(uint32_t));
  yield(AT_SHUFFLE);
  return registers + running / WARP * WARP;
}

static void ldmatrix(bool turned, uint32_t* const (&out)[4], uint32_t address) {
  if (address % 16) fail("an access was misaligned");
  if (address + 16 > library[1] - library[0]) fail("an access was out of bounds");
  const auto lanes = warp_registers({address});
  const int group = running % WARP / 4, member = running % 4;
  for (int matrix = 0; matrix < 4; ++matrix) {
    *out[matrix] = 0;
    for (int half = 0; half < 2; ++half) {
      const int row = turned ? 2 * member + half : group;
      const int column = turned ? group : 2 * member + half;
      const auto* entries = reinterpret_cast<uint16_t*>(library[0] + lanes[8 * matrix + row][0]);
      *out[matrix] |= uint32_t(entries[column]) << 16 * half;
    }
  }
}

static void mma(float (*widen)(uint16_t), float* const (&sums)[4],
                std::initializer_list<uint32_t> own) {
  const auto lanes = warp_registers(own);
  for (int i = 0; i < 4; ++i) {
    const int row = running % WARP / 4 + (i >= 2 ? 8 : 0), column = running % 4 * 2 + (i & 1);
    for (int k = 0; k < 16; ++k) {
      const uint32_t a = lanes[row % 8 * 4 + k % 8 / 2][row / 8 + k / 8 * 2];
      const uint32_t b = lanes[column * 4 + k % 8 / 2][4 + k / 8];
      *sums[i] += widen(a >> k % 2 * 16) * widen(b >> k % 2 * 16);
    }
  }
}

static float cvt_f32_bf16(uint16_t bits) { return __builtin_bit_cast(float, uint32_t(bits) << 16); }

#define LDMATRIX(name, turned)                                                      \
  void name(uint32_t& a, uint32_t& b, uint32_t& c, uint32_t& d, uint32_t address) { \
    ldmatrix(turned, {&a, &b, &c, &d}, address);                                    \
  }
LDMATRIX(ldmatrix_sync_aligned_m8n8_x4_shared_b16, false)
LDMATRIX(ldmatrix_sync_aligned_m8n8_x4_trans_shared_b16, true)

#define MMA(type)                                                                    \
  void mma_sync_aligned_m16n8k16_row_col_f32_##type##_##type##_f32(                  \
      float& c0, float& c1, float& c2, float& c3, uint32_t a0, uint32_t a1,          \
      uint32_t a2, uint32_t a3, uint32_t b0, uint32_t b1) {                          \
    mma(cvt_f32_##type, {&c0, &c1, &c2, &c3}, {a0, a1, a2, a3, b0, b1});             \
  }
MMA(f16) MMA(bf16)

#define CHECKS(size)                                                        \
  void __asan_load##size##_noabort(uintptr_t at) { check(at, size); } \
  void __asan_store##size##_noabort(uintptr_t at) { check(at, size); }
CHECKS(1) CHECKS(2) CHECKS(4) CHECKS(8) CHECKS(16)
void __asan_loadN_noabort(uintptr_t at, uintptr_t size) { check(at, size); }
void __asan_storeN_noabort(uintptr_t at, uintptr_t size) { check(at, size); }
void __ubsan_handle_type_mismatch_v1(void*, void*) { fail("an access was misaligned"); }
}
