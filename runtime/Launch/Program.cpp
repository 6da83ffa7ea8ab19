#include "runtime/Launch/Program.h"

#include "runtime/Launch/Place.h"
#include "runtime/Launch/Scratch.h"
#include "support/Arithmetic.h"
#include "support/Error.h"

namespace normc {

static constexpr int64_t cacheLine = 128;

template <typename GetTensor, typename Evaluate>
static void launchSteps(const LoadedProgram &program, const normc_call &call,
                        const Place &place, DLDevice device,
                        GetTensor getTensor, Evaluate evaluate) {
  for (const Step<SharedCode> &step : program.steps) {
    SmallList<uint64_t, 40> values;
    SmallList<Region> regions;
    Launch launch{.stream = call.stream,
                  .mayUsePdl = !(call.flags & NORMC_CALL_NO_PDL)};
    for (Slot slot : step.parameters) {
      if (slot.kind == Slot::Read || slot.kind == Slot::Written) {
        const View &view = getTensor(slot.operand);
        regions.push_back({view.name, values.size(), view.begin, view.end,
                           slot.kind == Slot::Written});
      }
      values.push_back(evaluate(slot));
      if (slot.kind == Slot::Iterations)
        launch.iterations = static_cast<int64_t>(values.back());
    }
    for (Slot slot : step.grid)
      values.push_back(evaluate(slot));
    launch.slots = {values.data(), values.size()};
    launch.regions = {regions.data(), regions.size()};
    if (launch.programs(0) > 0)
      place.launch(*step.code, launch, device);
  }
}

void run(const LoadedProgram &program, const Signature &signature,
         const normc_call &call, const Place &place, DLDevice device) {
  const LoadedKernel &main = *program.getMain();
  Sharing sharing =
      signature.share(main.countResidentBlocks(), main.schedule, place.isCpu);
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

  launchSteps(
      program, call, place, device,
      [&](int32_t operand) -> const View & {
        return signature.getTensor(operand, sharing);
      },
      [&](Slot slot) { return signature.evaluate(slot, sharing); });
}

void run(const LoadedProgram &program, std::span<const Operand> operands,
         std::span<const int64_t> sizes, const normc_call &call,
         const Place &place, DLDevice device) {
  // So that no sum of them overflows.
  constexpr int64_t maxBytes = int64_t{1} << 50;
  SmallList<View> buffers;
  uint64_t bytes = 0;
  for (FormulaId id : program.buffers) {
    if (sizes[id] < 0 || sizes[id] > maxBytes)
      refuseArgument(
          "the call would need more than 2**50 bytes of scratch memory");
    buffers.push_back(
        {.name = "scratch", .begin = bytes, .end = bytes + sizes[id]});
    bytes += roundUp(sizes[id], cacheLine);
  }
  Scratch scratch(call, device, bytes);
  for (View &buffer : buffers) {
    buffer.address = buffer.begin += scratch.getAddress();
    buffer.end += scratch.getAddress();
  }
  // An artifact's slots may name any operand.
  auto getTensor = [&](size_t operand) -> const View & {
    if (operand >= operands.size())
      return buffers.at(operand - operands.size());
    if (!operands[operand].tensor)
      throw Failure(ErrorKind::File, "a kernel takes a number for a tensor");
    return *operands[operand].tensor;
  };
  launchSteps(program, call, place, device, getTensor,
              [&](Slot slot) -> uint64_t {
                if (slot.kind <= Slot::Written)
                  return getTensor(slot.operand).address;
                if (slot.kind == Slot::Number)
                  return slot.operand < std::ssize(operands)
                             ? operands[slot.operand].bits
                             : 0;
                return slot.kind == Slot::Programs ? 1 : sizes[slot.operand];
              });
}

} // namespace normc
