#include "python/native/Kernel.h"

#include "python/native/Call.h"
#include "python/native/Errors.h"
#include "python/native/Scalars.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <structmember.h>
#include <utility>

namespace normc::python {

namespace {
struct KernelObject {
  PyObject base;
  vectorcallfunc vectorcall;
  PyObject *dict;
  PyObject *weakReferences;
  PyObject *name;
  /// Returns a `normc._core._resolvers.Resolved`.
  PyObject *resolver;
  std::shared_ptr<const Definition> definition;
  /// What a graph calls `definition`. Null until one asks.
  PyObject *key;
};
} // namespace

static PyTypeObject *kernelType = nullptr;

static KernelObject &asKernel(PyObject *object) {
  return *reinterpret_cast<KernelObject *>(object);
}

std::shared_ptr<const Definition> getDefinition(nb::handle kernel) {
  if (!Py_IS_TYPE(kernel.ptr(), kernelType) || !asKernel(kernel.ptr()).resolver)
    raiseArgumentError("%R is not a kernel", kernel.ptr());
  KernelObject &self = asKernel(kernel.ptr());
  // A copy, because a check can run Python code, and so another thread.
  std::shared_ptr<const Definition> definition = self.definition;
  if (!definition || !definition->isCurrent()) {
    definition = std::make_shared<const Definition>(
        self.name, nb::handle(self.resolver)());
    self.definition = definition;
    Py_CLEAR(self.key);
  }
  return definition;
}

// Calls ----------------------------------------------------------------------

/// Calls `normc._torch._tracing.intercept(kernel, ...)`.
static nb::object intercept(PyObject *kernel, Arguments arguments) {
  nb::object function = loadFromTorchAdapter("intercept");
  nb::object bound = getPackage().methodType(function, nb::handle(kernel));
  return own(PyObject_Vectorcall(bound.ptr(), arguments.values,
                                 arguments.positionalCount,
                                 arguments.keywords));
}

static PyObject *callRows(PyObject *self, PyObject *const *args, size_t count,
                          PyObject *keywords) {
  return catchExceptions([&] {
    auto positional = static_cast<size_t>(PyVectorcall_NARGS(count));
    Arguments arguments{args, positional, keywords};
    Call call(getDefinition(self), arguments, Call::Interception::Allowed);
    return call.isIntercepted() && call.getDefinition().hasResults()
               ? intercept(self, arguments)
               : call.launchRows();
  });
}

std::span<const int64_t> findGrid(nb::handle given, const Call &call,
                                  GridExtents &extents) {
  nb::object grid = PyCallable_Check(given.ptr()) ? given(call.nameArguments())
                                                  : nb::borrow(given);
  auto refuse = [&] {
    raiseArgumentError("the grid must be a tuple of one to three integers, "
                       "none negative, not %R",
                       grid.ptr());
  };
  // A copy of a list, which converting an item could change.
  nb::object items =
      PyList_Check(grid.ptr()) ? own(PyList_AsTuple(grid.ptr())) : grid;
  size_t rank = PyTuple_Check(items.ptr()) ? PyTuple_Size(items.ptr()) : 0;
  if (rank < 1 || rank > extents.size())
    refuse();
  for (size_t axis = 0; axis < rank; ++axis) {
    extents[axis] = convertIndex(PyTuple_GetItem(items.ptr(),
                                                 static_cast<Py_ssize_t>(axis)))
                        .value_or(-1);
    if (extents[axis] < 0)
      refuse();
  }
  return std::span(extents).first(rank);
}

/// Calls `function(kernel, grid, ...)`.
static nb::object forwardLaunch(nb::object function, PyObject *kernelAndGrid,
                                Arguments arguments) {
  for (nb::handle first : nb::borrow<nb::tuple>(kernelAndGrid))
    function = getPackage().methodType(function, first);
  return own(PyObject_Vectorcall(function.ptr(), arguments.values,
                                 arguments.positionalCount,
                                 arguments.keywords));
}

static bool hasTuple(Arguments arguments) {
  size_t count = arguments.positionalCount +
                 (arguments.keywords ? PyTuple_Size(arguments.keywords) : 0);
  return std::ranges::any_of(
      std::span(arguments.values, count),
      [](PyObject *value) { return PyTuple_Check(value); });
}

static PyObject *callGrid(PyObject *kernelAndGrid, PyObject *const *args,
                          Py_ssize_t count, PyObject *keywords) {
  return catchExceptions([&]() -> nb::object {
    Arguments arguments{args, static_cast<size_t>(count), keywords};
    std::shared_ptr<const Definition> definition =
        getDefinition(PyTuple_GetItem(kernelAndGrid, 0));
    bool takesGrid = !definition->hasResults();
    if (takesGrid && hasTuple(arguments))
      return forwardLaunch(
          nb::module_::import_("normc._core._tuples").attr("launch"),
          kernelAndGrid, arguments);
    std::optional<Call> call(std::in_place, definition, arguments,
                             takesGrid ? Call::Interception::Allowed
                                       : Call::Interception::Refused);
    if (call->isIntercepted()) {
      if (forwardLaunch(loadFromTorchAdapter("intercept_grid"), kernelAndGrid,
                        arguments)
              .is(Py_True))
        return nb::none();
      // This says what is wrong with the tensors.
      call.emplace(definition, arguments);
    }
    GridExtents extents{};
    call->launchGrid(
        findGrid(PyTuple_GetItem(kernelAndGrid, 1), *call, extents));
    return nb::none();
  });
}

static PyObject *bindGrid(PyObject *self, PyObject *grid) {
  static PyMethodDef launch{"launch", asMethod(callGrid),
                            METH_FASTCALL | METH_KEYWORDS,
                            "Launches the kernel on its grid."};
  return catchExceptions([&] {
    return own(
        PyCFunction_New(&launch, own(PyTuple_Pack(2, self, grid)).ptr()));
  });
}

// The life of the object -----------------------------------------------------

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *) {
  PyObject *name = nullptr;
  PyObject *resolver = nullptr;
  if (!PyArg_ParseTuple(args, "UO", &name, &resolver))
    return nullptr;
  PyObject *object = PyType_GenericAlloc(type, 0);
  if (!object)
    return nullptr;
  KernelObject &self = asKernel(object);
  self.vectorcall = callRows;
  self.name = Py_NewRef(name);
  self.resolver = Py_NewRef(resolver);
  std::construct_at(&self.definition);
  return object;
}

static int traverse(PyObject *object, visitproc visit, void *arg) {
  KernelObject &self = asKernel(object);
  Py_VISIT(Py_TYPE(object));
  Py_VISIT(self.dict);
  Py_VISIT(self.resolver);
  return self.definition ? self.definition->traverse(visit, arg) : 0;
}

static int clear(PyObject *object) {
  KernelObject &self = asKernel(object);
  Py_CLEAR(self.dict);
  Py_CLEAR(self.resolver);
  self.definition.reset();
  return 0;
}

static void destroy(PyObject *object) {
  KernelObject &self = asKernel(object);
  PyTypeObject *type = Py_TYPE(object);
  PyObject_GC_UnTrack(object);
  if (self.weakReferences)
    PyObject_ClearWeakRefs(object);
  clear(object);
  Py_CLEAR(self.name);
  Py_CLEAR(self.key);
  std::destroy_at(&self.definition);
  PyObject_GC_Del(object);
  Py_DECREF(type);
}

static PyObject *represent(PyObject *object) {
  return PyUnicode_FromFormat("<normc kernel %U>", asKernel(object).name);
}

static PyObject *listParameters(PyObject *, PyObject *object) {
  return catchExceptions([&] {
    nb::list names;
    std::shared_ptr<const Definition> definition = getDefinition(object);
    for (const Definition::Parameter &parameter : definition->getParameters())
      names.append(parameter.keyword);
    return names;
  });
}

/// A guard of torch.compile reads this at every call.
static PyObject *getKey(PyObject *, PyObject *object) {
  return catchExceptions([&] {
    getDefinition(object);
    KernelObject &self = asKernel(object);
    if (!self.key) {
      nb::object key =
          nb::module_::import_("normc._core._registry")
              .attr("pin")(nb::handle(self.name), nb::handle(self.resolver));
      nb::object old = nb::steal(std::exchange(self.key, key.release().ptr()));
    }
    return nb::borrow(self.key);
  });
}

static void setTypeAttribute(const char *name, nb::handle value) {
  // The dictionary itself, where `__dict__` gives a view that is read-only.
  nb::object dict =
      own(PyObject_GenericGetDict(nb::handle(kernelType).ptr(), nullptr));
  if (PyDict_SetItemString(dict.ptr(), name, value.ptr()) != 0)
    throw nb::python_error();
  PyType_Modified(kernelType);
}

/// Dynamo traces what it finds under these names. Python itself goes by the
/// type's slots, which a change to its dictionary leaves alone.
static void showCallAs(nb::handle call, nb::handle subscript) {
  setTypeAttribute("__call__", call);
  setTypeAttribute("__getitem__", subscript);
}

/// Neither a module nor the stable ABI names this type.
static nb::object findInstanceMethodType() {
  for (nb::handle type :
       nb::handle(&PyBaseObject_Type).attr("__subclasses__")())
    if (nb::repr(type).equal(nb::str("<class 'instancemethod'>")))
      return nb::borrow(type);
  throw nb::import_error("this Python has no type instancemethod");
}

/// In pybind11's form, the only one that PyTorch 2.6's Dynamo can read.
static void addProperty(PyMethodDef &getter) {
  nb::object function = own(PyCFunction_New(&getter, nullptr));
  nb::object method = findInstanceMethodType()(function);
  setTypeAttribute(getter.ml_name, nb::handle(&PyProperty_Type)(method));
}

/// Like a function, a kernel is pickled by name and is its own copy.
static PyObject *reduce(PyObject *object, PyObject *) {
  return PyObject_GetAttrString(object, "__qualname__");
}

template <typename T>
static PyType_Slot slot(int id, T *value) {
  return {id, reinterpret_cast<void *>(value)};
}

void bindKernel(nb::module_ &module) {
  static auto members = std::to_array<PyMemberDef>(
      {{"__vectorcalloffset__", T_PYSSIZET, offsetof(KernelObject, vectorcall),
        READONLY},
       {"__dictoffset__", T_PYSSIZET, offsetof(KernelObject, dict), READONLY},
       {"__weaklistoffset__", T_PYSSIZET,
        offsetof(KernelObject, weakReferences), READONLY},
       {"_resolver", T_OBJECT_EX, offsetof(KernelObject, resolver), READONLY},
       {}});
  static auto properties = std::to_array<PyGetSetDef>(
      {{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict}, {}});
  static auto getters = std::to_array<PyMethodDef>(
      {{"arg_names", listParameters, METH_O}, {"_key", getKey, METH_O}});
  static auto methods =
      std::to_array<PyMethodDef>({{"__reduce__", reduce, METH_NOARGS}, {}});
  std::array slots{slot(Py_tp_new, create),
                   slot(Py_tp_dealloc, destroy),
                   slot(Py_tp_traverse, traverse),
                   slot(Py_tp_clear, clear),
                   slot(Py_tp_call, PyVectorcall_Call),
                   slot(Py_mp_subscript, bindGrid),
                   slot(Py_tp_repr, represent),
                   slot(Py_tp_members, members.data()),
                   slot(Py_tp_getset, properties.data()),
                   slot(Py_tp_methods, methods.data()),
                   PyType_Slot{}};
  PyType_Spec spec{"normc._native.Kernel", sizeof(KernelObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC |
                       Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE,
                   slots.data()};
  nb::object type = own(PyType_FromSpec(&spec));
  module.attr("Kernel") = type;
  kernelType = reinterpret_cast<PyTypeObject *>(type.release().ptr());
  for (PyMethodDef &getter : getters)
    addProperty(getter);
  module.def("show_call_as", showCallAs);
}

} // namespace normc::python
