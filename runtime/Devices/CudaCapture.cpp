#include "runtime/Devices/CudaCapture.h"

namespace normc {

CudaCapture::Handle CudaCapture::findKernelAhead(void *stream) const {
  int status = 0, type = 0;
  const Handle *nodes = nullptr;
  const cuda::Edge *edges = nullptr;
  size_t count = 0;
  // The default stream cannot be captured.
  bool isFound =
      stream &&
      !describe(stream, &status, nullptr, nullptr, &nodes, &edges, &count) &&
      status == cuda::activeCapture && count == 1 &&
      (!edges || *edges == cuda::Edge()) && !getNodeType(*nodes, &type) &&
      type == cuda::kernelNodeType;
  return isFound ? *nodes : nullptr;
}

bool CudaCapture::startsEarly(Handle kernel) const {
  Handle source = nullptr;
  cuda::Edge edge{};
  size_t count = 1;
  return !getDependencies(kernel, &source, &edge, &count) && count &&
         edge.type == cuda::earlyStartEdge;
}

void CudaCapture::noteOwn(Handle function, bool hasMargin) const {
  std::scoped_lock lock(mutex);
  margins[function] = hasMargin;
}

std::optional<bool> CudaCapture::hasMargin(Handle function) const {
  std::scoped_lock lock(mutex);
  auto found = margins.find(function);
  return found == margins.end() ? std::nullopt : std::optional(found->second);
}

CudaCapture::Choice CudaCapture::choose(void *stream) const {
  Handle ahead = findKernelAhead(stream);
  if (!ahead)
    return {Start::WhenLet};
  cuda::KernelNode node{};
  bool isDescribed = !describeKernel(ahead, &node);
  // normc's kernels let no other start, as it might read before it waits. An
  // edge frees just this one, unless it would then wait in a margin.
  if (std::optional<bool> margin = hasMargin(node.function))
    return {*margin ? Start::AfterItEnds : Start::Alongside, ahead};
  // A kernel that starts early is likely to let the next one. To wait for the
  // word of another costs more than to wait for its end.
  if (startsEarly(ahead))
    return {Start::WhenLet, ahead};
  // A matrix product, which asks for shared memory, leaves no room beside it.
  bool leavesRoom = isDescribed && !node.sharedBytes;
  return {leavesRoom ? Start::Alongside : Start::AfterItEnds, ahead};
}

CudaCapture::Result CudaCapture::setStart(void *stream, Choice choice) const {
  cuda::Edge edge{};
  if (choice.start == Start::Alongside)
    edge = {.fromPort = cuda::blocksStartedPort, .type = cuda::earlyStartEdge};
  return setDependencies(stream, &choice.ahead, &edge, 1,
                         cuda::replaceDependencies);
}

} // namespace normc
