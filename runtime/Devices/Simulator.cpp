#include "runtime/Devices/Simulator.h"

#include "runtime/Devices/SimulatedBlock.h"

namespace normc {
namespace {

class SimulatedKernel : public LoadedKernel {
public:
  SimulatedKernel(Plan plan, HostCode code, size_t codeBytes, int64_t warpSize)
      : LoadedKernel(plan.schedule), plan(std::move(plan)),
        code(std::move(code)), codeBytes(codeBytes), warpSize(warpSize) {}

  /// Few, so that small tests take several iterations.
  int64_t countResidentBlocks() const override { return 3; }

  void launch(const Launch &launch) const override {
    std::array<uint32_t, 3> blocks = countBlocks(launch, plan);
    auto entry = reinterpret_cast<SimulatedBlock::Entry>(code.get());
    SimulatedBlock simulated(plan, entry, warpSize, codeBytes, launch);
    for (uint32_t z = 0; z < blocks[2]; ++z)
      for (uint32_t y = 0; y < blocks[1]; ++y)
        for (uint32_t x = 0; x < blocks[0]; x += schedule.countBlocksPerRow())
          simulated.run({x, y, z});
  }

private:
  Plan plan;
  HostCode code;
  size_t codeBytes;
  int64_t warpSize;
};

} // namespace

std::unique_ptr<LoadedKernel> makeSimulatedKernel(const Plan &plan,
                                                  HostCode code,
                                                  size_t codeBytes,
                                                  int64_t warpSize) {
  return std::make_unique<SimulatedKernel>(plan, std::move(code), codeBytes,
                                           warpSize);
}

} // namespace normc
