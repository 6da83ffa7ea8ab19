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

CudaCapture::Choice CudaCapture::findStart(Handle kernel) const {
  Handle source = nullptr;
  cuda::Edge edge{};
  size_t count = 1;
  if (getDependencies(kernel, &source, &edge, &count) || !count ||
      edge.type != cuda::pdlEdge)
    return {Start::AfterItEnds};
  return {edge.fromPort == cuda::blocksStartedPort ? Start::Alongside
                                                   : Start::WhenLet,
          source};
}

/// Kernels start faster than they run. Once the waiting blocks fill the GPU,
/// the next kernel's are crowded onto the few SMs that come free.
/// A kernel that overfills it holds back all that follow by itself.
bool CudaCapture::endsLongChain(Handle kernel, int64_t smCount) const {
  constexpr int mostStarted = 4;
  constexpr int64_t mostThreadsPerSm = 2048;
  for (int started = 1; started < mostStarted; ++started) {
    auto [start, ahead] = findStart(kernel);
    cuda::KernelNode node{};
    if (start != Start::Alongside || describeKernel(kernel, &node) ||
        int64_t{node.blocks[0]} * node.threads[0] > smCount * mostThreadsPerSm)
      return false;
    kernel = ahead;
  }
  return true;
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

CudaCapture::Choice CudaCapture::choose(void *stream, int64_t smCount) const {
  Handle ahead = findKernelAhead(stream);
  if (!ahead)
    return {Start::WhenLet};
  cuda::KernelNode node{};
  bool isDescribed = !describeKernel(ahead, &node);
  // normc's kernels let no other start, as it might read before it waits. An
  // edge frees just this one, unless it would then wait in a margin.
  if (std::optional<bool> margin = hasMargin(node.function)) {
    if (*margin)
      return {Start::AfterItEnds, ahead};
    return {endsLongChain(ahead, smCount) ? Start::WhenLet : Start::Alongside,
            ahead};
  }
  // A kernel with PDL is likely to let the next one. To wait for the
  // word of another costs more than to wait for its end.
  if (findStart(ahead).start != Start::AfterItEnds)
    return {Start::WhenLet, ahead};
  // A matrix product, which asks for shared memory, leaves no room beside it.
  bool leavesRoom = isDescribed && !node.sharedBytes;
  return {leavesRoom ? Start::Alongside : Start::AfterItEnds, ahead};
}

CudaCapture::Result CudaCapture::setStart(void *stream, Choice choice) const {
  cuda::Edge edge{};
  if (choice.start == Start::Alongside)
    edge = {.fromPort = cuda::blocksStartedPort, .type = cuda::pdlEdge};
  return setDependencies(stream, &choice.ahead, &edge, 1,
                         cuda::replaceDependencies);
}

} // namespace normc
