#include "runtime/Artifact/Index.h"

#include "support/Json.h"

#include <charconv>
#include <map>
#include <ranges>

namespace normc {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array<std::string_view, 7> kindNames{
    "known", "int", "float", "pointer", "row", "per_row", "tensor"};
constexpr std::array<std::string_view, 3> formNames{"pointers", "rows",
                                                    "tensors"};

/// Names the members of each structure once, for both directions.
template <typename Coder, typename T>
void listMembers(Coder &code, T &value) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, ArtifactFile>) {
    code("producer", value.producer);
    code("functions", value.functions);
  } else if constexpr (std::is_same_v<Plain, StoredFunction>) {
    code("name", value.declaration.name);
    code("signature", value.declaration.text);
    code("doc", value.declaration.doc);
    code("form", value.declaration.form);
    code("parameters", value.declaration.parameters);
    code("defaults", value.defaults);
    code("instances", value.instances);
    code("derivatives", value.derivatives);
  } else if constexpr (std::is_same_v<Plain, Declaration::Parameter>) {
    code("name", value.name);
    code("constexpr", value.isConstexpr);
    code("specialised", value.isSpecialised);
    code("has_default", value.hasDefault);
    code("flag", value.isFlag);
    code("nonnegative", value.isNonnegative);
  } else if constexpr (std::is_same_v<Plain, StoredDerivative>) {
    code("types", value.facts.types);
    code("wanted", value.facts.wanted);
    code("saves_parameter", value.facts.savesParameter);
    code("same_gradient", value.facts.sameGradient);
    code("results", value.facts.results);
    code("saves_result", value.facts.savesResult);
    code("own_results", value.facts.ownResults);
    code("returns_tuple", value.facts.returnsTuple);
    code.unlessEmpty("instance", value.instance);
    code("forward", value.forward);
    code("backward", value.backward);
  } else if constexpr (std::is_same_v<Plain, StoredInstance>) {
    code("types", value.types);
    code("results", value.typing.results);
    code("returns_tuple", value.typing.returnsTuple);
    code("roles", value.typing.roles);
    code.unlessEmpty("formulas", value.typing.formulas);
    code.unlessEmpty("shapes", value.typing.shapes);
    code.unlessEmpty("updated", value.typing.updated);
    code.unlessEmpty("scattered", value.typing.scattered);
    code("digest", value.digest);
    code("variants", value.variants);
    code.unlessEmpty("signatures", value.signatures);
  } else if constexpr (std::is_same_v<Plain, ResultShape>) {
    code("extents", value.extents);
    code("order", value.order);
    code("sources", value.sources);
  } else if constexpr (std::is_same_v<Plain, ArgumentRole>) {
    code("stored", value.isStored);
    code("offset", value.isOffset);
    code("stride", value.isStride);
    code("width", value.isWidth);
    code("bounded_length", value.boundedLength);
  } else if constexpr (std::is_same_v<Plain, StoredVariant>) {
    code("length", value.length);
    code("pinned", value.pinned);
    code("fuses_products", value.fusesProducts);
    code.unlessEmpty("formulas", value.program.formulas);
    code("buffers", value.program.buffers);
    code("steps", value.program.steps);
  } else {
    code("parameters", value.parameters);
    code("grid", value.grid);
    code("plan", value.code.artifact.plan);
    code.bytes("code", value.code.artifact.code);
    code.bytes("cubin", value.code.cubin);
  }
}

template <typename T>
concept Plain = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;

class Writer {
public:
  template <typename T>
  Json write(const T &value) {
    if constexpr (Plain<T>) {
      return value;
    } else if constexpr (std::ranges::range<T>) {
      Json list = Json::array();
      for (const auto &item : value)
        list.push_back(write(item));
      return list;
    } else {
      Json object, *outer = std::exchange(current, &object);
      listMembers(*this, value);
      current = outer;
      return object;
    }
  }

  static Json write(const Schedule &schedule) { return schedule.str(); }
  static Json write(const Formula &formula) { return formula.str(); }
  static Json write(const FunctionForm &form) {
    return formNames[static_cast<size_t>(form)];
  }
  static Json write(const Slot &slot) { return slot.str(); }
  static Json write(const Plan &plan) { return Json::parse(plan.toJson()); }

  static Json write(const Constant &constant) {
    // JSON has no infinities, and may not keep 1.0 apart from 1.
    if (std::holds_alternative<double>(constant))
      return {{"float", toString(constant)}};
    if (std::holds_alternative<DType>(constant))
      return {{"dtype", toString(constant)}};
    return std::visit(
        []<typename T>(const T &value) -> Json {
          if constexpr (Plain<T> || std::is_same_v<T, Integers>)
            return value;
          return nullptr;
        },
        constant);
  }

  static Json write(const ArgumentType &type) {
    Json object{{"kind", kindNames[type.kind]}};
    if (type.isTensor() || type.dtype != DType::Bool)
      object["dtype"] = nameOf(type.dtype);
    if (type.kind == ArgumentType::Known)
      object[type.isTrial ? "trial" : "value"] = write(type.constant);
    if (type.kind == ArgumentType::Array)
      object["rank"] = type.rank;
    if (type.group > 1)
      object["group"] = type.group;
    return object;
  }

  template <typename T>
  void operator()(const char *key, const T &value) {
    Json member = write(value);
    (*current)[key] = std::move(member);
  }

  void unlessEmpty(const char *key, const auto &list) {
    if (!list.empty())
      (*this)(key, list);
  }

  /// Equal code is kept once.
  void bytes(const char *key, const std::string &value) {
    auto [known, isNew] = offsets.try_emplace(value, code.size());
    if (isNew)
      code += value;
    (*current)[key] = {known->second, value.size()};
  }

  std::string code;

private:
  Json *current = nullptr;
  std::map<std::string_view, size_t> offsets;
};

void require(bool holds, const char *problem) {
  if (!holds)
    throw Failure(ErrorKind::File, problem);
}

DType readDType(const Json &json) {
  std::optional<DType> dtype = dtypeNamed(json.get<std::string>());
  require(dtype.has_value(), "a dtype is unknown");
  return dtype.value_or(DType());
}

class Reader {
public:
  explicit Reader(std::string_view code) : code(code) {}

  template <typename T>
  void read(const Json &json, T &value) {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      value = readInteger<T>(json);
    } else if constexpr (Plain<T>) {
      json.get_to(value);
    } else if constexpr (std::ranges::range<T>) {
      for (const Json &item : json.get_ref<const Json::array_t &>())
        read(item, value.emplace_back());
    } else {
      const Json *outer = std::exchange(current, &json);
      listMembers(*this, value);
      current = outer;
    }
  }

  static void read(const Json &json, Schedule &schedule) {
    schedule = Schedule::parse(json.get<std::string>());
  }
  static void read(const Json &json, Formula &formula) {
    formula = Formula::parse(json.get<std::string>());
  }
  static void read(const Json &json, FunctionForm &form) {
    const auto *name = std::ranges::find(formNames, json.get<std::string>());
    require(name != formNames.end(), "a form of function is unknown");
    form = static_cast<FunctionForm>(name - formNames.begin());
  }
  static void read(const Json &json, Slot &slot) {
    slot = Slot::parse(json.get<std::string>());
  }
  static void read(const Json &json, Grid &grid) {
    for (size_t axis = 0; axis < grid.size(); ++axis)
      read(json.at(axis), grid[axis]);
  }
  static void read(const Json &json, Plan &plan) {
    plan = Plan::fromJson(json.dump());
  }

  static void read(const Json &json, Constant &constant) {
    if (json.is_boolean()) {
      constant = json.get<bool>();
    } else if (json.is_number()) {
      constant = readInteger<int64_t>(json);
    } else if (json.is_string()) {
      constant = json.get<std::string>();
    } else if (json.is_array()) {
      Integers &items = constant.emplace<Integers>();
      for (const Json &item : json)
        items.push_back(readInteger<int64_t>(item));
    } else if (json.contains("dtype")) {
      constant = readDType(json["dtype"]);
    } else if (!json.is_null()) {
      auto text = json.at("float").get<std::string>();
      require(std::from_chars(text.data(), text.data() + text.size(),
                              constant.emplace<double>())
                      .ec == std::errc(),
              "a float is no number");
    }
  }

  static void read(const Json &json, ArgumentType &type) {
    const auto *kind =
        std::ranges::find(kindNames, json.at("kind").get<std::string>());
    require(kind != kindNames.end(), "a kind of argument is unknown");
    type.kind = static_cast<ArgumentType::Kind>(kind - kindNames.begin());
    type.isTrial = json.contains("trial");
    type.group = readInteger(json, "group", int64_t{1});
    type.rank = readInteger(json, "rank", int32_t{0});
    require(type.group >= 1, "a group has no elements");
    if (type.isTensor() || json.contains("dtype"))
      type.dtype = readDType(json.at("dtype"));
    if (type.kind == ArgumentType::Known)
      read(json.at(type.isTrial ? "trial" : "value"), type.constant);
  }

  template <typename T>
  void operator()(const char *key, T &value) {
    read(current->at(key), value);
  }

  void unlessEmpty(const char *key, auto &list) {
    if (current->contains(key))
      (*this)(key, list);
  }

  void bytes(const char *key, std::string &value) {
    auto offset = readInteger<size_t>(current->at(key).at(0)),
         size = readInteger<size_t>(current->at(key).at(1));
    require(offset <= code.size() && size <= code.size() - offset,
            "some code lies outside the file");
    value = code.substr(offset, size);
  }

private:
  std::string_view code;
  const Json *current = nullptr;
};

bool hasEveryRole(const StoredInstance &instance) {
  return std::ssize(instance.typing.roles) ==
         std::ranges::count_if(instance.types, [](const ArgumentType &type) {
           return type.kind != ArgumentType::Known;
         });
}

bool statesEveryParameter(const Step<StoredCode> &step) {
  const std::vector<Assumption> &assumed = step.code.artifact.plan.parameters;
  return assumed.size() == step.parameters.size() &&
         std::ranges::all_of(assumed, [&](const Assumption &each) {
           return std::max(each.sameAs, each.equals) < std::ssize(assumed);
         });
}

/// Whether each names only those before it, of which `count` precede the list.
bool isOrdered(const Formulas &formulas, int64_t count) {
  return std::ranges::all_of(formulas, [&](const Formula &formula) {
    auto [least, most] = std::minmax<int64_t>({formula.lhs, formula.rhs});
    return count++, formula.isLeaf() || (least >= 0 && most < count - 1);
  });
}

bool fitsFormulas(const StoredInstance &instance) {
  const Typing &typing = instance.typing;
  int64_t count = std::ssize(typing.formulas);
  auto isKnown = [&](FormulaId id) { return id >= 0 && id < count; };
  bool fits = isOrdered(typing.formulas, 0) &&
              typing.shapes.size() == typing.results.size();
  for (const ResultShape &shape : typing.shapes)
    fits &=
        std::ranges::all_of(shape.extents, isKnown) &&
        std::ranges::is_permutation(
            shape.order,
            std::views::iota(0, static_cast<int32_t>(shape.extents.size())));
  std::vector<bool> isTensor;
  for (const ArgumentType &type : instance.types)
    if (type.kind != ArgumentType::Known)
      isTensor.push_back(type.isTensor());
  for (int32_t operand : typing.updated)
    fits &= operand >= 0 && operand < std::ssize(isTensor) && isTensor[operand];
  for (const StoredVariant &variant : instance.variants) {
    const Program<StoredCode> &program = variant.program;
    fits &= isOrdered(program.formulas, std::ssize(typing.formulas));
    count = std::ssize(typing.formulas) + std::ssize(program.formulas);
    fits &= std::ranges::all_of(program.buffers, isKnown);
    auto hasValue = [&](Slot slot) {
      return slot.kind <= Slot::Number || isKnown(slot.operand);
    };
    for (const Step<StoredCode> &step : program.steps)
      fits &= std::ranges::all_of(step.parameters, hasValue) &&
              std::ranges::all_of(step.grid, hasValue);
  }
  return fits;
}

/// What launches index without looking.
void validate(const StoredInstances &instances,
              const Declaration &declaration) {
  for (const StoredInstance &instance : instances) {
    require(instance.types.size() + declaration.returnsGradients ==
                    declaration.parameters.size() &&
                (declaration.form == FunctionForm::Tensors
                     ? fitsFormulas(instance)
                 : declaration.hasResults() ? !instance.typing.results.empty()
                                            : hasEveryRole(instance)),
            "a kernel's types do not fit its parameters");
    require(
        std::ranges::all_of(instance.typing.results, &ArgumentType::isTensor),
        "a kernel's result is no tensor");
    for (const StoredVariant &variant : instance.variants)
      require(
          !variant.program.steps.empty() &&
              std::ranges::all_of(variant.program.steps, statesEveryParameter),
          "a program's steps do not fit their parameters");
  }
}

void validate(const StoredFunction &function) {
  size_t count = function.declaration.parameters.size();
  require(function.defaults.size() == count,
          "a kernel's defaults do not fit its parameters");
  validate(function.instances, function.declaration);
  for (const auto &[facts, forward, backward, digest] : function.derivatives) {
    bool fits = facts.types.size() == count && facts.wanted.size() == count &&
                facts.savesParameter.size() == count &&
                facts.sameGradient.size() == count &&
                facts.savesResult.size() == facts.results.size() &&
                facts.ownResults <= facts.results.size();
    for (int32_t i = 0; fits && std::cmp_less(i, count); ++i)
      fits = facts.sameGradient[i] < i &&
             (!(facts.wanted[i] || facts.savesParameter[i]) ||
              facts.types[i].isTensor());
    for (const StoredInstance &instance : forward)
      fits &= areSameTypes(instance.typing.results, facts.results);
    require(fits, "a derivative does not fit its function");
    validate(forward, function.declaration);
    validate(backward, facts.nameBackward(function.declaration));
  }
}

} // namespace

std::pair<std::string, std::string> writeIndex(const ArtifactFile &file) {
  Writer writer;
  std::string index =
      writer.write(file).dump(-1, ' ', false, Json::error_handler_t::replace);
  return {index, writer.code};
}

ArtifactFile readIndex(std::string_view index, std::string_view code,
                       uint32_t version, const std::string &name) try {
  constexpr int maxDepth = 32;
  Json json = Json::parse(index, [](int depth, Json::parse_event_t, Json &) {
    require(depth < maxDepth, "it is nested too deeply");
    return true;
  });
  std::string migrated;
  if (version == 1) {
    migrateFormat1(json, migrated = code);
    code = migrated;
  }
  ArtifactFile file{.version = version};
  Reader(code).read(json, file);
  for (const StoredFunction &function : file.functions)
    validate(function);
  return file;
} catch (const std::bad_alloc &) {
  throw;
} catch (const std::exception &error) {
  throw Failure(ErrorKind::File,
                name + " has a malformed index: " + error.what());
}

} // namespace normc
