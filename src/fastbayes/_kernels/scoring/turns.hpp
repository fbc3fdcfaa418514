// A thread that finds the GIL taken goes to sleep, and waking it can take longer than a brief
// kernel does. But a thread that has just left a kernel usually gives the GIL up within a few
// microseconds, for its next. So one that ends a kernel meanwhile waits that long awake.
//
// This is only a hint. The GIL itself does the locking.
#pragma once

#include <atomic>
#include <chrono>

namespace turns {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::microseconds PATIENCE{20};

// When the last thread left a kernel for Python, unless it has since begun another.
inline std::atomic<Clock::duration::rep> left_at{0};

inline void end_turn() { left_at.store(0, std::memory_order_relaxed); }

inline void await_turn() {
#ifndef Py_GIL_DISABLED
    const Clock::duration other{left_at.load(std::memory_order_relaxed)};
    auto now = Clock::now().time_since_epoch();
    while (now < other + PATIENCE && left_at.load(std::memory_order_relaxed) == other.count())
        now = Clock::now().time_since_epoch();
    left_at.store(now.count(), std::memory_order_relaxed);
#endif
}

}  // namespace turns
