// The CPU: one thread runs a program, with the host's vectors as lanes.

#include "compiler/Lowering/EvenLanes.h"
#include "compiler/Lowering/Lanes.h"
#include "compiler/Targets/CodeGen.h"
#include "compiler/Targets/Factories.h"
#include "compiler/Targets/Host/BFloat16.h"
#include "compiler/Targets/Targets.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/TargetParser/Host.h"

using namespace mlir;

namespace normc {
namespace {

/// With AVX-512, LLVM 22 merges a truncation into a masked store. If only one
/// lane of that is on, it then stores the whole untruncated element, over its
/// neighbours. It may split a store first, so this leaves only pairs of lanes.
void storeLoneLanesPlainly(llvm::IntrinsicInst &store) {
  llvm::Value *value = store.getArgOperand(0);
  auto *mask = llvm::dyn_cast<llvm::Constant>(store.getArgOperand(2));
  auto *type = llvm::cast<llvm::FixedVectorType>(value->getType());
  if (!mask || !type->isIntOrIntVectorTy())
    return;
  auto isOn = [&](unsigned lane) {
    llvm::Constant *flag = mask->getAggregateElement(lane);
    return flag && flag->isOneValue();
  };
  llvm::IRBuilder<> b(&store);
  SmallVector<llvm::Constant *> pairs;
  for (unsigned lane = 0; lane < type->getNumElements(); ++lane) {
    pairs.push_back(b.getInt1(isOn(lane) && isOn(lane ^ 1)));
    if (isOn(lane) && !isOn(lane ^ 1))
      b.CreateAlignedStore(b.CreateExtractElement(value, lane),
                           b.CreateConstGEP1_64(type->getElementType(),
                                                store.getArgOperand(1), lane),
                           llvm::Align(1));
  }
  store.setArgOperand(2, llvm::ConstantVector::get(pairs));
}

/// Turns off the features of this processor that normc leaves unused.
void dropUnusedFeatures(llvm::StringMap<bool> &features) {
  if constexpr (hostFamily == Family::Arm) {
    // The vectors are NEON's everywhere. A processor's name alone implies
    // these.
    for (const char *name : {"sve", "sve2", "sme"})
      features[name] = false;
    for (auto &feature : features)
      feature.second &= !feature.first().starts_with("sve") &&
                        !feature.first().starts_with("sme");
  } else if (const char *allowed = std::getenv("NORMC_AVX512");
             allowed && StringRef(allowed) == "0") {
    for (auto &feature : features)
      feature.second &= !feature.first().starts_with("avx512") &&
                        !feature.first().starts_with("avx10") &&
                        !feature.first().starts_with("amx");
  }
}

class HostTarget : public Target {
public:
  HostTarget() {
    llvm::StringMap<bool> found = llvm::sys::getHostCPUFeatures();
    dropUnusedFeatures(found);
    lanes = found.lookup("avx512bw") ? 16 : found.lookup("avx") ? 8 : 4;
    bfloat16 = {.lanes = lanes,
                .hasInstruction = found.lookup("avx512bf16"),
                .shufflesFast = lanes == 16 && processor.starts_with("znver")};
    std::vector<std::string> flags;
    for (const auto &feature : found)
      flags.push_back((feature.second ? "+" : "-") + feature.first().str());
    llvm::sort(flags);
    features = llvm::join(flags, ",");
  }

  /// It has the vectors that the JIT would use on a processor of that level.
  explicit HostTarget(const PortableTarget &target)
      : name(target.name),
        processor(target.family == Family::Arm ? "generic" : name),
        lanes(target.lanes), bfloat16{lanes} {}

  TargetInfo getInfo() const override {
    return {.kind = TargetInfo::Host,
            .name = name,
            .processor = processor + " " + features,
            .lanes = lanes,
            .prefetches = true};
  }
  bool masksLanes() const override { return true; }

  /// entry(slots, first, last, y, z, private, exceedsCache) runs programs
  /// (first, y, z) up to (last - 1, y, z). The slots are the plan's parameters
  /// and the grid.
  void emitEntry(Builder &b, const Entry &entry,
                 function_ref<void(const Position &)> body) const override {
    Type pointer = b.getType<LLVM::LLVMPointerType>(), i64 = b.getI64Type();
    auto function = LLVM::LLVMFuncOp::create(
        b, entry.name,
        LLVM::LLVMFunctionType::get(
            b.getType<LLVM::LLVMVoidType>(),
            {pointer, i64, i64, i64, i64, pointer, i64}));
    b.setInsertionPointToEnd(function.addEntryBlock(b));
    b.setInsertionPoint(LLVM::ReturnOp::create(b, ValueRange()));

    int64_t slot = 0;
    auto loadSlot = [&](Type type) -> Value {
      return LLVM::LoadOp::create(
          b, type, advance(b, function.getArgument(0), i64, index(b, slot++)));
    };
    Position position{&entry};
    for (Type type : entry.parameterTypes)
      position.arguments.push_back(loadSlot(type));
    for (Value &count : position.programCount)
      count = loadSlot(i64);
    position.thread = position.row = index(b, 0);
    position.privateMemory = function.getArgument(5);
    position.exceedsCache = arith::CmpIOp::create(
        b, arith::CmpIPredicate::ne, function.getArgument(6), index(b, 0));
    auto emitLoop = [&](Value first, Value last, int64_t step) {
      OpBuilder::InsertionGuard guard(b);
      auto loop = scf::ForOp::create(b, first, last, index(b, step));
      b.setInsertionPointToStart(loop.getBody());
      Position own = position;
      own.programId = {loop.getInductionVar(), function.getArgument(3),
                       function.getArgument(4)};
      for (int64_t i = 0; step > 1 && i < step; ++i)
        own.jammedPrograms.push_back(
            arith::AddIOp::create(b, loop.getInductionVar(), index(b, i)));
      body(own);
    };
    Value first = function.getArgument(1), last = function.getArgument(2);
    if (entry.rowsPerBlock > 1) {
      Value rest = arith::SubIOp::create(
          b, last,
          arith::RemUIOp::create(b, arith::SubIOp::create(b, last, first),
                                 index(b, entry.rowsPerBlock)));
      emitLoop(std::exchange(first, rest), rest, entry.rowsPerBlock);
    }
    emitLoop(first, last, 1);
  }

  void combineThreads(Builder &, const Position &,
                      MutableArrayRef<Partial>) const override {}
  Value combineRows(Builder &, const Position &, tile::ReduceKind,
                    Value reg) const override {
    return reg;
  }
  void emitBarrier(Builder &, const Position &) const override {}

  Value widenBFloat16(Builder &b, Value bits) const override {
    return bfloat16.widen(b, bits);
  }
  Value roundToBFloat16(Builder &b, Value value,
                        function_ref<Value()> exact) const override {
    return bfloat16.round(b, value, exact);
  }

  /// Into the L2 cache: the row in use may fill the L1.
  void emitPrefetch(Builder &b, Value address) const override {
    LLVM::Prefetch::create(b, address, /*rw=*/0,
                           /*hint=*/2,
                           /*cache=*/1);
  }

  std::unique_ptr<llvm::TargetMachine> createMachine() const override {
    initialiseHostBackEnd();
    return createMachineFor(llvm::sys::getProcessTriple(), processor, features,
                            llvm::CodeGenOptLevel::Default);
  }

  void prepare(llvm::Module &module) const override {
    for (llvm::Function &function : module)
      keepLanesSeparate(function, 2 * lanes);
  }

  llvm::Expected<std::string>
  generate(llvm::Module &module, llvm::TargetMachine &machine) const override {
    for (llvm::Function &function : module)
      for (llvm::Instruction &instruction : llvm::instructions(function))
        if (auto *call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
            call && call->getIntrinsicID() == llvm::Intrinsic::masked_store)
          storeLoneLanesPlainly(*call);
    return emitFile(module, machine, llvm::CodeGenFileType::ObjectFile);
  }

private:
  std::string name = "cpu";
  std::string processor = llvm::sys::getHostCPUName().str();
  std::string features;
  int64_t lanes;
  HostBFloat16 bfloat16;
};

} // namespace

std::unique_ptr<Target> createPortableHostTarget(const PortableTarget &target) {
  return std::make_unique<HostTarget>(target);
}

std::unique_ptr<Target> createHostTarget() {
  return std::make_unique<HostTarget>();
}

} // namespace normc
