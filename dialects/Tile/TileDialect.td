// The tile dialect, its type and its attributes.

#ifndef NORMC_TILE_DIALECT_TD
#define NORMC_TILE_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::normc::tile";
  let summary = "Programs that compute on tiles";
  let description = [{
    A kernel is a `func.func` that is run once for each *program* of a grid. It
    computes on scalars and on *tiles*, which are 1-D or 2-D tensors of any size.
    This dialect holds only what upstream lacks: arithmetic is `arith` and
    `math`, and control flow is `scf`. Nothing widens or broadcasts implicitly, and
    8- and 16-bit floats are only ever converted, selected and stored.

    A function marked `tile.rowwise` is a row function instead: a pure function
    of rows (`tensor<?xT>`), per-row scalars (arguments marked `tile.per_row`)
    and plain scalars.

    There are no tiles of pointers. An access names a scalar base and 64-bit
    offsets, so the operands that it may touch are known and no address wraps.

    Arguments may carry what the runtime found to be true of them:

    | attribute | meaning |
    |---|---|
    | `tile.value` | the integer has this value |
    | `tile.divisor` | the integer, or the address, is a multiple of this |
    | `tile.same_as` | it equals the argument with this index |
    | `tile.alias_group` | it may overlap the pointers with the same number, and no others |

    Passes leave these for the lowering:

    | attribute | on | meaning |
    |---|---|---|
    | `tile.split` | a kernel | the rows of its 2-D tiles have been given threads of their own |
    | `tile.weight` | an argument or a result of a backward | it is a weight, or a weight's gradient, to judge by its use |
    | `tile.output` | a pointer argument | it is only written, in whole cache lines |
    | `tile.group` | a store | it is masked off but for the first of each so many elements |
    | `tile.paced` | a load right after a reduction | it comes from a cache, so each vector is loaded shortly before its use |
    | `tile.shifted` | a load of a peeled tile | its own row is aligned, as a weight is, so each vector is cut from two aligned ones |
    | `tile.turns` | a loop | it runs over the turns of a persistent program |
    | `tile.private_bytes` | the module | what a thread needs for its `tile.private` rooms |
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasConstantMaterializer = 1;
}

def Tile_PointerType : TypeDef<Tile_Dialect, "Pointer"> {
  let mnemonic = "ptr";
  let summary = "The address of an operand's first element";
  let description = [{ An `i1` takes one byte in memory. }];
  let parameters = (ins "::mlir::Type":$elementType);
  let assemblyFormat = "`<` $elementType `>`";
}

def Tile_LayoutAttr : AttrDef<Tile_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "Which thread holds which element of a tile";
  let description = [{
    The tile is cut into vectors of `vector` elements, which are dealt out in
    turn to the program's `threads` threads. So lane `v` of register `r` of
    thread `t` is element `(r * threads + t) * vector + v`. Lanes past the end
    of the tile are padding: never accessed, and the identity in a reduction.

    A `peeled` tile is dealt out like that only in the body that `tile.peel`
    describes. Its other elements follow in registers of one lane.
  }];
  let parameters = (ins "int64_t":$threads, "int64_t":$vector,
                        DefaultValuedParameter<"bool", "false">:$peeled);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// Elements that one register of all the threads covers.
    int64_t getSpan() const { return getThreads() * getVector(); }
    int64_t getRegisterCount(int64_t length) const {
      return (length + getSpan() - 1) / getSpan();
    }
  }];
}

def Tile_ReduceKind : I32EnumAttr<"ReduceKind", "how a reduction combines", [
    I32EnumAttrCase<"Sum", 0, "sum">,
    I32EnumAttrCase<"Max", 1, "max">,
    I32EnumAttrCase<"Min", 2, "min">,
    I32EnumAttrCase<"UnsignedMax", 3, "umax">,
    I32EnumAttrCase<"UnsignedMin", 4, "umin">,
    I32EnumAttrCase<"Maximum", 5, "maximum">,
    I32EnumAttrCase<"Minimum", 6, "minimum">]> {
  let cppNamespace = "::normc::tile";
}

#endif // NORMC_TILE_DIALECT_TD
