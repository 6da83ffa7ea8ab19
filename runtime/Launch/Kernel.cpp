#include "runtime/Launch/Kernel.h"

#include "runtime/Launch/BoundCall.h"
#include "runtime/Launch/Derivative.h"

namespace normc {

std::string Declaration::describeArgument(Types types, size_t index) const {
  const ArgumentType &type = types[index];
  const std::string &own = parameters[index].name;
  if (type.kind != ArgumentType::Known)
    return own + ": " + toString(type);
  return own + (type.isTrial ? ": not given, so taken for a block length"
                             : "=" + toString(type.constant));
}

std::string Declaration::describeCall(Types types) const {
  std::string list;
  for (size_t i = 0; i < types.size(); ++i)
    list += (i ? ", " : "") + describeArgument(types, i);
  return name + "(" + list + ")";
}

void addTypes(Key &key, Types types, bool withConstants) {
  for (const ArgumentType &type : types) {
    key.add(type.kind);
    key.add(type.dtype);
    if (type.kind == ArgumentType::Array)
      key.add(type.rank);
    if (!withConstants || type.kind != ArgumentType::Known)
      continue;
    key.add(type.isTrial);
    key.add(static_cast<uint8_t>(type.constant.index()));
    std::visit(
        [&]<typename T>(const T &value) {
          if constexpr (std::is_same_v<T, std::string>)
            key.addText(value);
          else if constexpr (std::is_same_v<T, Integers>)
            key.addText(toString(value));
          else if constexpr (std::is_scalar_v<T>)
            key.add(value);
        },
        type.constant);
  }
}

bool areSameTypes(Types lhs, Types rhs) {
  Key left, right;
  addTypes(left, lhs);
  addTypes(right, rhs);
  return left.str() == right.str();
}

void VariantRequest::addTo(Key &key) const {
  key.add(rank);
  key.add(length);
  key.addText(schedule);
  key.add(numWarpsHint);
  key.add(looped);
  key.add(fusesProducts);
  key.add(summed.size());
  for (unsigned index : summed)
    key.add(index);
  for (const Assumption &assumption : assumptions) {
    key.add(static_cast<uint8_t>(assumption.value ? 0 : assumption.divisor));
    // Each index is -1 or below 2**15, so no two triples give one number.
    key.add(assumption.value.value_or(
        int64_t{assumption.equals} << 48 ^ int64_t{assumption.sameAs} << 32 ^
        static_cast<uint32_t>(assumption.aliasGroup)));
  }
}

const LoadedProgram &Instance::getVariant(const BoundCall &call) {
  VariantRequest request = call.getRequest();
  Key key;
  key.add(request.place);
  request.addTo(key);
  return variants.get(
      key.str(), [&] { return std::make_unique<LoadedProgram>(load(call)); });
}

Kernel::Kernel(Declaration declaration) : declaration(std::move(declaration)) {}
Kernel::~Kernel() = default;

Instance &Kernel::getInstance(Types types) {
  Key key;
  addTypes(key, types);
  return instances.get(key.str(), [&] { return makeInstance(types); });
}

const Derivative &Kernel::getDerivative(const BoundArguments &call,
                                        Flags wanted, Flags shared) {
  Key key;
  if (declaration.form == FunctionForm::Tensors)
    key.add(&call.getInstance());
  else
    addTypes(key, call.getTypes());
  for (Flags flags : {wanted, shared})
    for (uint8_t flag : flags)
      key.add(flag);
  return derivatives.get(key.str(),
                         [&] { return makeDerivative(call, wanted, shared); });
}

} // namespace normc
