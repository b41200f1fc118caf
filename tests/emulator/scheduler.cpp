// The fibers behind cuda_runtime.h.
#undef _FORTIFY_SOURCE  // which refuses a jump to another stack
#include <cuda_runtime.h>
#include <setjmp.h>
#include <ucontext.h>

#include <memory>
#include <mutex>

namespace emulator {
namespace {

constexpr unsigned kWarp = 32, kMostThreads = 1024, kStackBytes = 64 << 10;

struct Barrier {
  unsigned arrived = 0;
  unsigned round = 0;
};

struct Warp {
  Barrier barrier;
  uint64_t offers[2][kWarp];  // a lane may make its next offer while others still read this round's
};

struct Fiber {
  std::unique_ptr<char[]> stack;
  jmp_buf place;
  bool started, done;
  const Barrier* barrier;
  unsigned round;

  bool can_run() const { return !done && (!barrier || barrier->round != round); }
};

Fiber fibers[kMostThreads];
Warp warps[kMostThreads / kWarp];
Barrier block_barrier;
jmp_buf scheduler;
const std::function<void()>* current_kernel;

// Unlike swapcontext, these jumps make no system call.
void pause() {
  if (!_setjmp(fibers[threadIdx.x].place)) _longjmp(scheduler, 1);
}

void run_kernels() {
  for (;; pause()) {
    (*current_kernel)();
    fibers[threadIdx.x].done = true;
  }
}

void resume(unsigned thread) {
  threadIdx.x = thread;
  if (_setjmp(scheduler)) return;
  Fiber& fiber = fibers[threadIdx.x];
  fiber.barrier = nullptr;
  if (std::exchange(fiber.started, true)) _longjmp(fiber.place, 1);
  fiber.stack.reset(new char[kStackBytes]);
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {.ss_sp = fiber.stack.get(), .ss_flags = 0, .ss_size = kStackBytes};
  makecontext(&start, run_kernels, 0);
  setcontext(&start);
}

void wait_at(Barrier& barrier, unsigned members) {
  fibers[threadIdx.x].barrier = &barrier;
  fibers[threadIdx.x].round = barrier.round;
  if (++barrier.arrived == members) barrier = {0, barrier.round + 1};
  pause();
}

// Runs the warp that holds these turns until it is stuck or done. False if it could not move at all.
bool run_warp(unsigned first, unsigned end, bool descending) {
  for (bool any = false;; any = true) {
    bool moved = false;
    for (unsigned turn = first; turn < end; ++turn) {
      const unsigned thread = descending ? blockDim.x - 1 - turn : turn;
      if (fibers[thread].can_run()) resume(thread), moved = true;
    }
    if (!moved) return any;
  }
}

bool run_block(bool descending) {
  block_barrier = {};
  for (Warp& warp : warps) warp.barrier = {};
  std::for_each_n(fibers, blockDim.x, [](Fiber& fiber) { fiber.done = false, fiber.barrier = nullptr; });
  for (bool moved = true; std::exchange(moved, false);) {
    for (unsigned first = 0; first < blockDim.x; first += kWarp) {
      moved |= run_warp(first, std::min(first + kWarp, blockDim.x), descending);
    }
  }
  return std::all_of(fibers, fibers + blockDim.x, [](const Fiber& fiber) { return fiber.done; });
}

}  // namespace

cudaError_t run_grid(dim3 blocks, dim3 threads, const std::function<void()>& kernel) {
  static std::mutex one_launch;
  static bool descending = false;
  const std::lock_guard held(one_launch);
  if (blocks.x == 0 || threads.x == 0 || threads.x > kMostThreads) return cudaErrorInvalidConfiguration;
  gridDim = blocks, blockDim = threads, current_kernel = &kernel;
  for (unsigned turn = 0; turn < blocks.x; ++turn) {
    blockIdx.x = blocks.x - 1 - turn;  // nothing may count on blocks running in order
    if (run_block(descending = !descending)) continue;
    for (Fiber& fiber : fibers) fiber.started = false;
    return cudaErrorLaunchFailure;
  }
  return cudaSuccess;
}

const uint64_t* exchange(uint64_t offer) {
  Warp& warp = warps[threadIdx.x / kWarp];
  uint64_t* offers = warp.offers[warp.barrier.round % 2];
  offers[threadIdx.x % kWarp] = offer;
  wait_at(warp.barrier, kWarp);
  return offers;
}

}  // namespace emulator

bool __syncthreads_or(bool vote) {
  using emulator::block_barrier;
  static bool any[2];
  bool& result = any[block_barrier.round % 2];
  result = vote || (block_barrier.arrived > 0 && result);
  emulator::wait_at(block_barrier, blockDim.x);
  return result;
}
