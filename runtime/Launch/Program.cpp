#include "runtime/Launch/Program.h"

#include "runtime/Launch/Place.h"
#include "runtime/Launch/Scratch.h"
#include "support/Arithmetic.h"

namespace normc {

void run(const LoadedProgram &program, const Signature &signature,
         const normc_call &call, const Place &place, DLDevice device) {
  constexpr int64_t cacheLine = 128;
  const LoadedKernel &main = *program.getMain();
  Sharing sharing = signature.share(main.countResidentBlocks(),
                                    main.schedule.rowsPerBlock, place.isCpu);
  uint64_t bytes = 0;
  for (int32_t operand : program.buffers) {
    View &view =
        sharing.buffers
            .emplace_back(signature.describePartials(operand, sharing.blocks))
            .view;
    view.begin = bytes;
    view.end += bytes;
    bytes = roundUp(static_cast<int64_t>(view.end), cacheLine);
  }
  Scratch scratch(call, device, bytes);
  for (PartialSums &buffer : sharing.buffers) {
    buffer.view.address = buffer.view.begin += scratch.getAddress();
    buffer.view.end += scratch.getAddress();
  }

  for (const Step<SharedCode> &step : program.steps) {
    SmallList<uint64_t, 40> values;
    SmallList<Region> regions;
    Launch launch{.stream = call.stream,
                  .mayUsePdl = !(call.flags & NORMC_CALL_NO_PDL)};
    for (Slot slot : step.parameters) {
      if (slot.kind == Slot::Read || slot.kind == Slot::Written) {
        const View &view = signature.getTensor(slot.operand, sharing);
        regions.push_back({view.name, values.size(), view.begin, view.end,
                           slot.kind == Slot::Written});
      }
      values.push_back(signature.evaluate(slot, sharing));
      if (slot.kind == Slot::Iterations)
        launch.iterations = static_cast<int64_t>(values.back());
    }
    for (Slot slot : step.grid)
      values.push_back(signature.evaluate(slot, sharing));
    launch.slots = {values.data(), values.size()};
    launch.regions = {regions.data(), regions.size()};
    if (launch.programs(0) > 0)
      place.launch(*step.code, launch, device);
  }
}

} // namespace normc
