add_library(normc-compiler STATIC
  Driver/Derivation.cpp
  Driver/Passes.cpp
  Driver/Pipeline.cpp
  Driver/Session.cpp
  Driver/Typing.cpp
  Frontend/Attributes.cpp
  Frontend/Budget.cpp
  Frontend/Builtins.cpp
  Frontend/Carrier.cpp
  Frontend/ControlFlow.cpp
  Frontend/DefinitionParser.cpp
  Frontend/Emitter.cpp
  Frontend/ExprParser.cpp
  Frontend/Folding.cpp
  Frontend/Frontend.cpp
  Frontend/FunctionParser.cpp
  Frontend/GroupBuiltins.cpp
  Frontend/HostCode.cpp
  Frontend/Interpreter.cpp
  Frontend/Lexer.cpp
  Frontend/MemoryBuiltins.cpp
  Frontend/Module.cpp
  Frontend/ModuleParser.cpp
  Frontend/Operators.cpp
  Frontend/PointwiseBuiltins.cpp
  Frontend/Prelude.cpp
  Frontend/ReductionBuiltins.cpp
  Frontend/Shapes.cpp
  Frontend/Source.cpp
  Frontend/Spelling.cpp
  Frontend/TopLevelNames.cpp
  Lowering/Atomics.cpp
  Lowering/Cluster.cpp
  Lowering/Conversions.cpp
  Lowering/Functions.cpp
  Lowering/GpuReductions.cpp
  Lowering/GpuTarget.cpp
  Lowering/Groups.cpp
  Lowering/Lanes.cpp
  Lowering/Layouts.cpp
  Lowering/Memory.cpp
  Lowering/Peeled.cpp
  Lowering/Pointwise.cpp
  Lowering/Prefetch.cpp
  Lowering/PrivateMemory.cpp
  Lowering/Reductions.cpp
  Lowering/ThreadCode.cpp
  Lowering/UnrollAndJam.cpp
  Norm/Adjoints.cpp
  Norm/Differentiate.cpp
  Norm/SavePlanner.cpp
  Norm/SplitSums.cpp
  Targets/CodeGen.cpp
  Targets/Host/HostTarget.cpp
  Targets/Linker.cpp
  Targets/NVVM/NVVMTarget.cpp
  Targets/ROCDL/CodeObject.cpp
  Targets/ROCDL/ROCDLTarget.cpp
  Targets/Simulator/Simulation.cpp
  Targets/Targets.cpp
  Tile/Analysis/Access.cpp
  Tile/Analysis/AxisInfo.cpp
  Tile/Analysis/Bounds.cpp
  Tile/Analysis/Flow.cpp
  Tile/Analysis/GatherFacts.cpp
  Tile/Analysis/Origins.cpp
  Tile/Analysis/Peeling.cpp
  Tile/Analysis/Roles.cpp
  Tile/Transforms/AssignLayouts.cpp
  Tile/Transforms/BatchReductions.cpp
  Tile/Transforms/Canonicalize.cpp
  Tile/Transforms/EliminateMasks.cpp
  Tile/Transforms/ExpandRows.cpp
  Tile/Transforms/ExposeOverflow.cpp
  Tile/Transforms/Groups.cpp
  Tile/Transforms/GuardIntegers.cpp
  Tile/Transforms/InsertBarriers.cpp
  Tile/Transforms/KeepPacked.cpp
  Tile/Transforms/MarkOutputs.cpp
  Tile/Transforms/NarrowTypes.cpp
  Tile/Transforms/NextRows.cpp
  Tile/Transforms/OrientTiles.cpp
  Tile/Transforms/Peel.cpp
  Tile/Transforms/Persist.cpp
  Tile/Transforms/PrefetchRows.cpp
  Tile/Transforms/RefineMeans.cpp
  Tile/Transforms/Rewriting.cpp
  Tile/Transforms/SimplifyLoops.cpp
  Tile/Transforms/Specialise.cpp
  Tile/Transforms/SplitRows.cpp
  Tile/Transforms/Stream.cpp
  Tile/Transforms/StreamLoop.cpp
  Tile/Transforms/Successor.cpp
  Tile/Transforms/WidenAddresses.cpp)
normc_tablegen(normc-compiler Norm/Passes.td
  "Passes.h.inc=-gen-pass-decls=-name=Norm")
normc_tablegen(normc-compiler Tile/Transforms/Passes.td
  "Passes.h.inc=-gen-pass-decls=-name=Tile")
normc_tablegen(normc-compiler Driver/Passes.td
  "Passes.h.inc=-gen-pass-decls=-name=Lowering")
target_link_libraries(normc-compiler PUBLIC normc-support normc-tile)
normc_link_llvm(normc-compiler
  MLIR MLIRAnalysis MLIRArithToLLVM MLIRBuiltinToLLVMIRTranslation MLIRControlFlowToLLVM
       MLIRFuncDialect MLIRLLVMIRTransforms MLIRLLVMToLLVMIRTranslation
       MLIRMathDialect MLIRNVVMToLLVMIRTranslation MLIRParser MLIRPass
       MLIRROCDLToLLVMIRTranslation MLIRSCFToControlFlow MLIRTransforms
  LLVM AMDGPUCodeGen AMDGPUDesc AMDGPUInfo NVPTXCodeGen NVPTXDesc NVPTXInfo
       nativecodegen passes)
normc_link_lld(normc-compiler Targets/LldHooks.cpp)
