// Counts this thread's uses of `new` and `delete`, and makes one of them fail on request.
#pragma once

namespace neutronkit::test {

struct Heap {
  long allocations = 0;
  long live_blocks = 0;
  long fail_after = -1;  // How many more allocations succeed before one fails; then -1 again.
};

extern thread_local Heap heap;

}  // namespace neutronkit::test
