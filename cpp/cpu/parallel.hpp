// Parallel loops on torch's own OpenMP team.
//
// A second pool would spin against torch's, so the entry point is looked up in the runtime that torch
// has loaded. GNU's, LLVM's and Intel's all export it, and the build needs no OpenMP. With a torch that
// has no OpenMP, loops run on one thread.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <initializer_list>

#include "core/views.hpp"

namespace gbd::cpu {

// A torch with MKL loads its OpenMP globally. One without keeps it among its own library's dependencies.
inline void* from_torch(const char* name) {
  for (const char* library : {"libtorch_cpu.so", "libtorch_cpu.dylib"}) {
    void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (void* found = handle ? dlsym(handle, name) : nullptr) return found;
  }
  return dlsym(RTLD_DEFAULT, name);
}

struct OpenMp {
  using Parallel = void(void (*)(void*), void*, unsigned, unsigned);
  Parallel* parallel = reinterpret_cast<Parallel*>(from_torch("GOMP_parallel"));
  int (*max_threads)() = reinterpret_cast<int (*)()>(from_torch("omp_get_max_threads"));
};

inline const OpenMp& open_mp() {
  static const OpenMp runtime;
  return runtime;
}

inline int thread_count() {
  return open_mp().parallel && open_mp().max_threads ? open_mp().max_threads() : 1;
}

// Calls body(begin, end) on pieces that cover [0, count). A piece holds at least `grain` items, which
// should be worth some tens of microseconds; fewer than two pieces stay on the calling thread.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  constexpr int kPiecesPerThread = 8;
  const int64_t most = count / std::max<int64_t>(grain, 1);
  const int threads = most < 2 ? 1 : thread_count();
  if (threads == 1) {
    if (count > 0) body(int64_t{0}, count);
    return;
  }
  const int64_t pieces = std::min<int64_t>(most > threads ? most - most % threads : most,  //
                                           threads * kPiecesPerThread);
  std::atomic<int64_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  auto work = [&] {
    try {
      for (int64_t piece; (piece = next++) < pieces;)
        body(count * piece / pieces, count * (piece + 1) / pieces);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  open_mp().parallel([](void* job) { (*static_cast<decltype(work)*>(job))(); }, &work, 0, 0);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace gbd::cpu
