// Ctrl-C during work that does not hold the GIL.
#pragma once

#include <pybind11/pybind11.h>

#include <chrono>

namespace rx::python {

class SignalWatch {
public:
  /// Runs Python's signal handlers now and then, and tells whether one has raised.
  bool operator()() {
    // Another thread may keep the GIL for 5 ms each time.
    if (!raised && Clock::now() - latest > std::chrono::milliseconds(50)) {
      pybind11::gil_scoped_acquire locked;
      if (PyErr_CheckSignals())
        raised = std::make_exception_ptr(pybind11::error_already_set());
      latest = Clock::now();
    }
    return static_cast<bool>(raised);
  }

  void rethrow() const {
    if (raised)
      std::rethrow_exception(raised);
  }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point latest = Clock::now();
  std::exception_ptr raised;
};

} // namespace rx::python
