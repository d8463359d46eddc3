// Spreads a loop over threads.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

namespace edgefas {

// Calls task(index, worker) for every index below `count`.
// The threads end with the call: no idle pool competes with ONNX Runtime's or breaks in a fork.
template <class Task>
void parallel_for(int64_t count, int threads, const Task& task) {
  std::atomic<int64_t> next{0};
  std::vector<std::exception_ptr> failures(threads);
  const auto work = [&](int worker) {
    try {
      for (int64_t index; (index = next++) < count;) task(index, worker);
    } catch (...) {
      failures[worker] = std::current_exception();
    }
  };
  std::vector<std::thread> helpers;
  helpers.reserve(threads);
  try {
    for (int worker = 1; worker < threads && worker < count; ++worker) {
      helpers.emplace_back(work, worker);
    }
  } catch (const std::system_error&) {
    // At the thread limit, those that started do all the work.
  }
  work(0);
  for (auto& helper : helpers) helper.join();
  for (const auto& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace edgefas
