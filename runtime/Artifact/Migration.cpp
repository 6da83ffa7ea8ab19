// In format 1 a variant was one kernel, whose parameters were implied by its
// rank and its sums. The second-stage reductions were a function's "finishers".

#include "runtime/Artifact/Index.h"

#include "support/Json.h"
#include "support/Layout.h"

#include <map>

namespace normc {
namespace {

using Json = nlohmann::ordered_json;

class Migration {
public:
  explicit Migration(std::string &code) : code(code) {}

  void migrate(Json &function) {
    for (Json &parameter : function.at("parameters"))
      parameter.emplace("nonnegative", false);
    finishers.clear();
    for (const Json &finisher : function.at("finishers")) {
      // Each sum had five parameters, of which the second was its total.
      std::string totals;
      const Json &types = finisher.at("types");
      for (size_t i = 1; i < types.size(); i += 5)
        totals += types.at(i).at("dtype").get<std::string>();
      for (const Json &variant : finisher.at("variants"))
        finishers[targetOf(variant) + totals] = &variant;
    }
    bool isRowwise = function.at("rowwise");
    function["form"] = isRowwise ? "rows" : "pointers";
    migrate(function.at("instances"), isRowwise);
    for (Json &derivative : function.at("derivatives"))
      for (const char *pass : {"forward", "backward"})
        migrate(derivative.at(pass), isRowwise);
  }

private:
  static std::string targetOf(const Json &variant) {
    return variant.at("plan").at("target");
  }

  void migrate(Json &instances, bool isRowwise) {
    for (Json &instance : instances)
      for (Json &variant : instance.at("variants")) {
        variant.emplace("fuses_products", true);
        variant["buffers"] = Json::array();
        Json steps = isRowwise ? listRowSteps(instance, variant)
                               : listPointerSteps(instance, variant);
        variant["steps"] = std::move(steps);
      }
  }

  /// For each argument that is not compiled in.
  static std::vector<bool> findTensors(const Json &instance) {
    std::vector<bool> isTensor;
    for (const Json &type : instance.at("types"))
      if (const Json &kind = type.at("kind"); kind != "known")
        isTensor.push_back(kind != "int" && kind != "float");
    return isTensor;
  }

  Json listPointerSteps(const Json &instance, const Json &variant) {
    std::vector<Slot> slots;
    for (int32_t i = 0; bool isTensor : findTensors(instance)) {
      bool isStored = instance.at("roles").at(i).at("stored");
      slots.push_back({!isTensor  ? Slot::Number
                       : isStored ? Slot::Written
                                  : Slot::Read,
                       i++});
    }
    return Json::array({makeStep(variant, slots, gridOfCall)});
  }

  Json listRowSteps(const Json &instance, Json &variant) {
    std::vector<bool> isTensor = findTensors(instance);
    const Json &results = instance.at("results");
    std::vector<unsigned> summed;
    for (const Json &result : variant.at("summed"))
      summed.push_back(readInteger<uint16_t>(result));
    RowLayout layout{static_cast<int32_t>(isTensor.size()),
                     static_cast<int32_t>(results.size()),
                     readInteger<uint16_t>(variant.at("rank")),
                     readInteger<uint16_t>(variant.at("looped")), summed};
    std::vector<Slot> main, second;
    size_t count = variant.at("plan").at("parameters").size();
    layout.visitMain([&](int32_t i) -> bool { return isTensor[i]; },
                     [&](Slot slot) {
                       if (main.size() == count)
                         throw Failure(ErrorKind::File,
                                       "a kernel has too few parameters");
                       main.push_back(slot);
                     });
    Json steps = Json::array({makeStep(variant, main, gridOfCall)});
    if (summed.empty())
      return steps;

    std::string key = targetOf(variant);
    Grid grid = layout.visitSecondStage(
        key.starts_with("x86") ? 64 : 1, /*isOneOfTwo=*/false,
        [&](Slot slot) { second.push_back(slot); });
    for (unsigned result : summed) {
      key += results.at(result).at("dtype").get<std::string>();
      variant["buffers"].push_back(layout.inputs + result);
    }
    if (!finishers.contains(key))
      throw Failure(ErrorKind::File, "a second-stage reduction is missing");
    steps.push_back(makeStep(*finishers[key], second, grid));
    return steps;
  }

  Json makeStep(const Json &variant, std::span<const Slot> parameters,
                const Grid &grid) {
    auto list = [](std::span<const Slot> slots) {
      Json names = Json::array();
      for (Slot slot : slots)
        names.push_back(slot.str());
      return names;
    };
    Json step{{"parameters", list(parameters)}, {"grid", list(grid)}};
    for (const char *key : {"plan", "code", "cubin"})
      step[key] = variant.at(key);
    removeTrigger(step);
    return step;
  }

  /// The PTX released its dependents before its stores, and so did its cubin.
  /// Blanks keep the offsets, which steps with equal code share.
  void removeTrigger(Json &step) {
    constexpr std::string_view trigger = "griddepcontrol.launch_dependents;";
    auto offset = readInteger<size_t>(step["code"].at(0));
    std::string_view own = std::string_view(code).substr(
        offset, readInteger<size_t>(step["code"].at(1)));
    if (size_t at = own.find(trigger); at != std::string_view::npos)
      code.replace(offset + at, trigger.size(), trigger.size(), ' ');
    if (step["plan"].value("starts_early", false))
      step["cubin"] = {0, 0};
  }

  std::string &code;
  /// By their target and the dtypes of their totals.
  std::map<std::string, const Json *> finishers;
};

} // namespace

void migrateFormat1(Json &index, std::string &code) {
  Migration migration(code);
  for (Json &function : index.at("functions"))
    migration.migrate(function);
}

} // namespace normc
