add_library(normc-compiler STATIC
  Analysis/Access.cpp
  Analysis/Bounds.cpp
  Analysis/Flow.cpp
  Analysis/GatherFacts.cpp
  Analysis/Origins.cpp
  Analysis/Peeling.cpp
  Analysis/Roles.cpp
  Analysis/Runs.cpp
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
  Lowering/InStep.cpp
  Lowering/Lanes.cpp
  Lowering/Layouts.cpp
  Lowering/Memory.cpp
  Lowering/Peeled.cpp
  Lowering/Pointwise.cpp
  Lowering/Prefetch.cpp
  Lowering/PrivateMemory.cpp
  Lowering/Reductions.cpp
  Lowering/ThreadCode.cpp
  Targets/CodeGen.cpp
  Targets/Host/HostTarget.cpp
  Targets/Linker.cpp
  Targets/NVVM/NVVMTarget.cpp
  Targets/ROCDL/CodeObject.cpp
  Targets/ROCDL/ROCDLTarget.cpp
  Targets/Simulator/Simulation.cpp
  Targets/Targets.cpp
  Transforms/Adjoints.cpp
  Transforms/AssignLayouts.cpp
  Transforms/BatchReductions.cpp
  Transforms/Cheapen.cpp
  Transforms/Differentiate.cpp
  Transforms/ExpandRows.cpp
  Transforms/ExposeOverflow.cpp
  Transforms/Groups.cpp
  Transforms/GuardIntegers.cpp
  Transforms/InsertBarriers.cpp
  Transforms/KeepPacked.cpp
  Transforms/MarkOutputs.cpp
  Transforms/NextRows.cpp
  Transforms/OrientTiles.cpp
  Transforms/Peel.cpp
  Transforms/Persist.cpp
  Transforms/PrefetchRows.cpp
  Transforms/RefineMeans.cpp
  Transforms/Rewriting.cpp
  Transforms/SavePlanner.cpp
  Transforms/SimplifyLoops.cpp
  Transforms/Specialise.cpp
  Transforms/SplitRows.cpp
  Transforms/SplitSums.cpp
  Transforms/Stream.cpp
  Transforms/StreamLoop.cpp
  Transforms/Successor.cpp
  Transforms/Trim.cpp
  Transforms/WidenAddresses.cpp)
normc_tablegen(normc-compiler Transforms/Passes.td
  "Passes.h.inc=-gen-pass-decls=-name=Tile")
normc_tablegen(normc-compiler Driver/Passes.td
  "Passes.h.inc=-gen-pass-decls=-name=Lowering")
target_link_libraries(normc-compiler PUBLIC normc-support normc-tile)
normc_link_llvm(normc-compiler
  MLIR MLIRArithToLLVM MLIRBuiltinToLLVMIRTranslation MLIRControlFlowToLLVM
       MLIRFuncDialect MLIRLLVMIRTransforms MLIRLLVMToLLVMIRTranslation
       MLIRMathDialect MLIRNVVMToLLVMIRTranslation MLIRParser MLIRPass
       MLIRROCDLToLLVMIRTranslation MLIRSCFToControlFlow MLIRTransforms
  LLVM AMDGPUCodeGen AMDGPUDesc AMDGPUInfo NVPTXCodeGen NVPTXDesc NVPTXInfo
       nativecodegen passes)
normc_link_lld(normc-compiler Targets/LldHooks.cpp)
