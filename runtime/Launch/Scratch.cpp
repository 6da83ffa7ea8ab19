#include "runtime/Launch/Scratch.h"

#include "runtime/Launch/Place.h"
#include "runtime/Launch/Signature.h"
#include "support/Error.h"

namespace normc {

Scratch::Scratch(const normc_call &call, DLDevice device, size_t bytes)
    : allocator(call.scratch), device(device), stream(call.stream) {
  if (bytes == 0)
    return;
  if (allocator) {
    if (allocator->allocate)
      memory = allocator->allocate(allocator->context, device, bytes, stream);
  } else if (findVendor(device)) {
    gpu = Place::forLaunch(device, nullptr).forStream(stream).gpu.get();
    memory = asPointer(gpu->allocateInOrder(bytes, stream));
  } else {
    memory = std::malloc(bytes);
  }
  if (memory && getAddress() % maxAlignment == 0)
    return;
  release();
  throw Failure(
      allocator ? ErrorKind::Argument : ErrorKind::Internal,
      "the call needs " + std::to_string(bytes) +
          " bytes of scratch memory, aligned to 16, and did not get them");
}

void Scratch::release() const noexcept {
  if (!memory)
    return;
  if (gpu)
    gpu->freeInOrder(getAddress(), stream);
  else if (!allocator)
    std::free(memory);
  else if (allocator->release)
    allocator->release(allocator->context, device, memory, stream);
}

} // namespace normc
