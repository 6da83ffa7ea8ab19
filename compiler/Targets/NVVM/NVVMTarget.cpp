// NVIDIA GPUs: NVVM, then PTX at the lowest version that serves.

#include "compiler/Lowering/GpuTarget.h"
#include "compiler/Targets/CodeGen.h"
#include "compiler/Targets/Factories.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "llvm/Support/TargetSelect.h"

using namespace mlir;

namespace normc {
namespace {

constexpr int64_t warpSize = 32;
constexpr StringLiteral sharedRelease =
    "llvm.nvvm.fence.release.sync_restrict.space.cta.scope.cluster";

void call(Builder &b, StringRef intrinsic, ValueRange operands = {}) {
  LLVM::CallIntrinsicOp::create(b, b.getStringAttr(intrinsic), operands);
}

class NVVMTarget : public GpuTarget {
public:
  explicit NVVMTarget(int capability)
      : name("sm_" + std::to_string(capability)), capability(capability) {}

  TargetInfo getInfo() const override {
    // PTX for older architectures has a prefetch too, but LLVM does not offer
    // it there.
    return {.kind = TargetInfo::Gpu,
            .name = name,
            .lanes = warpSize,
            .codeForm = "ptx",
            .prefetches = capability >= 90,
            .clusterBlocks = capability >= 90 ? 8 : 1,
            .hasLargeCache = capability >= 90,
            .startsEarly = capability >= 90,
            .fencesShared = capability > 90};
  }

  void registerDialects(DialectRegistry &registry) const override {
    registerNVVMDialectTranslation(registry);
  }

  StringRef getAtomicScope() const override { return "device"; }
  bool roundsToBFloat16() const override { return capability >= 80; }

  Value roundToFloat8(Builder &b, Value value, Type format) const override {
    int64_t lanes = laneCount(value);
    if (capability < 90 || lanes == 1)
      return {};
    StringAttr intrinsic = b.getStringAttr(isa<Float8E5M2Type>(format)
                                               ? "llvm.nvvm.ff.to.e5m2x2.rn"
                                               : "llvm.nvvm.ff.to.e4m3x2.rn");
    SmallVector<Value> pairs;
    for (int64_t low = 0; low < lanes; low += 2) {
      std::array pair{slice(b, value, low + 1, 1), slice(b, value, low, 1)};
      pairs.push_back(LLVM::CallIntrinsicOp::create(b, b.getI16Type(),
                                                    intrinsic, ValueRange(pair))
                          .getResults());
    }
    return reinterpret(b, concatenate(b, pairs), b.getI8Type());
  }

  Value roundToInteger(Builder &b, Value value) const override {
    return mapLanes(b, value, [&](ValueRange scalar) -> Value {
      return LLVM::CallIntrinsicOp::create(
                 b, b.getI32Type(), b.getStringAttr("llvm.nvvm.f2i.rn"), scalar)
          .getResults();
    });
  }

  /// LLVM 22 drops the ordering of every atomic but compare-and-swap.
  bool emitRelease(Builder &b) const override {
    LLVM::FenceOp::create(b, LLVM::AtomicOrdering::release, getAtomicScope());
    return true;
  }

  void emitAcquire(Builder &b) const override {
    LLVM::FenceOp::create(b, LLVM::AtomicOrdering::acquire, getAtomicScope());
  }

  bool has(FastMath) const override { return true; }

  Value emitFastMath(Builder &b, FastMath function,
                     ValueRange operands) const override {
    static constexpr std::array<StringLiteral, 5> intrinsics{
        "llvm.nvvm.div.full", "llvm.nvvm.rsqrt.approx.f",
        "llvm.nvvm.ex2.approx", "llvm.nvvm.ex2.approx.ftz",
        "llvm.nvvm.rcp.approx.ftz.f"};
    return callIntrinsic(b, intrinsics[static_cast<size_t>(function)],
                         operands);
  }

  /// PTX has no such fence, but its assembler moves nothing across an event for
  /// the performance counters, which otherwise does nothing.
  void emitSchedulingFence(Builder &b) const override {
    call(b, "llvm.nvvm.pm.event.mask", integer(b, b.getI16Type(), 1));
  }

  void emitPrefetch(Builder &b, Value address) const override {
    call(b, "llvm.nvvm.prefetch.global.L2", address);
  }

  /// In this order, a later kernel that starts early finds all but this one
  /// complete.
  void emitAwait(Builder &b) const override {
    call(b, "llvm.nvvm.griddepcontrol.wait");
    call(b, "llvm.nvvm.griddepcontrol.launch.dependents");
  }

  std::unique_ptr<llvm::TargetMachine> createMachine() const override {
    [[maybe_unused]] static const bool initialised = [] {
      LLVMInitializeNVPTXTargetInfo();
      LLVMInitializeNVPTXTarget();
      LLVMInitializeNVPTXTargetMC();
      LLVMInitializeNVPTXAsmPrinter();
      return true;
    }();
    // LLVM wants PTX 8.0 for prefetches and clusters, and sm_90 would get 7.8.
    return createMachineWith(capability == 90 ? "+ptx80" : "");
  }

  llvm::Expected<std::string>
  generate(llvm::Module &module, llvm::TargetMachine &machine) const override {
    std::unique_ptr<llvm::TargetMachine> newer;
    if (capability == 90 && module.getFunction(sharedRelease))
      newer = createMachineWith("+ptx86");
    return emitFile(module, newer ? *newer : machine,
                    llvm::CodeGenFileType::AssemblyFile);
  }

private:
  std::unique_ptr<llvm::TargetMachine>
  createMachineWith(StringRef features) const {
    return createMachineFor("nvptx64-nvidia-cuda", name, features,
                            llvm::CodeGenOptLevel::Default);
  }

  void markKernel(LLVM::LLVMFuncOp function,
                  const Entry &entry) const override {
    OpBuilder b(function);
    if (entry.blocksPerRow > 1)
      function->setAttr(NVVM::NVVMDialect::getClusterDimAttrName(),
                        b.getDenseI32ArrayAttr(
                            {static_cast<int32_t>(entry.blocksPerRow), 1, 1}));
    if (entry.leastBlocks)
      function->setAttr(
          NVVM::NVVMDialect::getMinctasmAttrName(),
          b.getI32IntegerAttr(static_cast<int32_t>(entry.leastBlocks)));
    function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                      b.getUnitAttr());
    function->setAttr(
        NVVM::NVVMDialect::getReqntidAttrName(),
        b.getDenseI32ArrayAttr(static_cast<int32_t>(entry.blockThreads())));
  }

  Value emitThreadId(Builder &b) const override {
    return NVVM::ThreadIdXOp::create(b, b.getI32Type());
  }

  Value emitBlockId(Builder &b, int axis) const override {
    if (axis == 0)
      return NVVM::BlockIdXOp::create(b, b.getI32Type());
    if (axis == 1)
      return NVVM::BlockIdYOp::create(b, b.getI32Type());
    return NVVM::BlockIdZOp::create(b, b.getI32Type());
  }

  Value emitShuffleXor(Builder &b, Value value,
                       int64_t distance) const override {
    Value allLanes = word(b, -1);
    Value offset = word(b, distance);
    return NVVM::ShflOp::create(b, value.getType(), allLanes, value, offset,
                                word(b, warpSize - 1), NVVM::ShflKind::bfly,
                                UnitAttr());
  }

  void emitWarpBarrier(Builder &b) const override {
    NVVM::SyncWarpOp::create(b, word(b, -1));
  }
  void emitBlockBarrier(Builder &b, Ordered) const override {
    NVVM::Barrier0Op::create(b);
  }

  Value emitRemoteAddress(Builder &b, Value address,
                          Value rank) const override {
    constexpr unsigned clusterAddressSpace = 7;
    return LLVM::CallIntrinsicOp::create(
               b, b.getType<LLVM::LLVMPointerType>(clusterAddressSpace),
               b.getStringAttr("llvm.nvvm.mapa.shared.cluster"),
               ValueRange{address, rank})
        .getResults();
  }

  void emitClusterArrival(Builder &b) const override {
    call(b, "llvm.nvvm.barrier.cluster.arrive.relaxed");
  }
  void emitClusterWait(Builder &b) const override {
    call(b, "llvm.nvvm.barrier.cluster.wait");
  }
  void emitSharedRelease(Builder &b) const override { call(b, sharedRelease); }
  void emitPause(Builder &b) const override {
    call(b, "llvm.nvvm.nanosleep", word(b, 20));
  }

  std::string name;
  int capability;
};

} // namespace

std::unique_ptr<Target> createNVVMTarget(int capability) {
  return std::make_unique<NVVMTarget>(capability);
}

} // namespace normc
