// Reads the manifest of `normc build`, which docs/ahead-of-time.md describes.

#include "tools/normc/Deployment.h"

#include "tools/normc/Error.h"
#include "tools/normc/Text.h"

#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

namespace normc::cli {
namespace {

using Json = nlohmann::ordered_json;
using Words = std::vector<std::string>;

constexpr int formatVersion = 1;
constexpr size_t maxEntries = 100'000;
constexpr size_t maxExpandedBytes = 256 << 20;

Json parseJson(const std::string &path) {
  constexpr int maxDepth = 16;
  // An object that keeps its order takes time in the square of its size.
  constexpr size_t maxKeys = 4096;
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path))
    throw Error("cannot read ", path, ": ",
                file ? "it is a folder" : std::strerror(errno));
  if (file.peek() == 0xFF || file.peek() == 0xFE)
    throw Error(path, " is not UTF-8 text; if it is UTF-16, save it as UTF-8");
  // A later key would silently replace an earlier one.
  std::vector<std::set<std::string>> keys;
  auto watch = [&](int depth, Json::parse_event_t event, const Json &value) {
    if (depth > maxDepth)
      throw Error(path, " is nested too deeply");
    if (event == Json::parse_event_t::object_start)
      keys.emplace_back();
    if (event == Json::parse_event_t::object_end)
      keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(value).second)
      throw Error(path, " has the key ", quote(value.get<std::string>()),
                  " twice in one object");
    if (event == Json::parse_event_t::key && keys.back().size() > maxKeys)
      throw Error(path, " has more than ", maxKeys, " keys in one object");
    return true;
  };
  try {
    return Json::parse(file, watch, /*allow_exceptions=*/true,
                       /*ignore_comments=*/true);
  } catch (const Json::exception &error) {
    std::string_view reason = error.what();
    throw Error(path, " is not JSON: ", reason.substr(reason.find(' ') + 1));
  }
}

/// A value, and where it is in the manifest.
struct Node {
  [[noreturn]] void refuse(std::string_view problem) const {
    throw Error(place, " ", problem);
  }

  Node operator[](const std::string &key) const {
    static const Json absent;
    return {json.contains(key) ? json[key] : absent,
            place + (isRoot ? ": " : ".") + printable(key)};
  }
  bool isGiven() const { return !json.is_null(); }

  /// With no `allowed`, it may have any keys.
  Words keys(const Words &allowed = {}) const {
    if (!json.is_object())
      refuse("must be an object");
    Words found;
    for (const auto &member : json.items())
      if (!allowed.empty() && std::ranges::count(allowed, member.key()) == 0)
        refuse(concat("has the unknown key ", quote(member.key()),
                      "; the keys are ", listOf(allowed)));
      else
        found.push_back(member.key());
    return found;
  }

  std::vector<Node> items() const {
    if (!json.is_array() || json.empty())
      refuse("must be a list that is not empty");
    std::vector<Node> nodes;
    for (const Json &item : json)
      nodes.push_back({item, concat(place, "[", nodes.size(), "]")});
    return nodes;
  }

  std::string text() const {
    if (!json.is_string() ||
        json.get<std::string>().find('\0') != std::string::npos)
      refuse("must be a string");
    return json;
  }

  Words texts() const {
    Words words;
    for (const Node &item : items())
      words.push_back(item.text());
    return words;
  }

  bool flag() const {
    if (isGiven() && !json.is_boolean())
      refuse("must be true or false");
    return json == true;
  }

  /// As the command line would spell it.
  std::string value() const {
    if (json.is_structured())
      refuse("must be a string, a number, true, false or null");
    return json.is_null() ? "None" : json.is_string() ? text() : json.dump();
  }

  const Json &json;
  std::string place;
  bool isRoot = false;
};

/// Bounds the text that a manifest makes, which `for` and `targets` multiply.
class Expansion {
public:
  void add(const Node &cause, size_t size) {
    bytes += size;
    if (bytes > maxExpandedBytes)
      cause.refuse(concat("makes the manifest expand to more than ",
                          maxExpandedBytes >> 20, " MiB"));
  }
  void add(const Node &cause, const Words &words) {
    for (const std::string &word : words)
      add(cause, sizeof(std::string) + word.size());
  }

private:
  size_t bytes = 0;
};

/// The signature for each combination of the variables' values.
std::vector<Words> expand(const Node &signature, const Node &variables,
                          Expansion &expansion) {
  std::vector<Words> calls(1);
  for (const std::string &name : signature.keys())
    calls[0].push_back(name + "=" + signature[name].value());
  for (const std::string &variable :
       variables.isGiven() ? variables.keys() : Words()) {
    std::string mark = "{" + variable + "}";
    std::vector<Words> expanded;
    for (const Node &choice : variables[variable].items())
      for (Words call : calls) {
        std::string value = choice.value();
        expansion.add(choice,
                      sizeof(Words) + value.size() + choice.place.size());
        expansion.add(choice, call);
        for (std::string &argument : call) {
          std::string replaced;
          size_t start = 0;
          for (size_t at = 0;
               (at = argument.find(mark, start)) != std::string::npos;
               start = at + mark.size()) {
            expansion.add(choice, value.size());
            replaced.append(argument, start, at - start).append(value);
          }
          argument = replaced.append(argument, start);
        }
        expanded.push_back(std::move(call));
        if (expanded.size() > maxEntries)
          variables.refuse(
              concat("has more than ", maxEntries, " combinations"));
      }
    calls = std::move(expanded);
  }
  return calls;
}

void addKernel(Deployment &deployment, const Node &root, const Node &kernel,
               Expansion &expansion) {
  kernel.keys({"kernel", "name", "signatures", "for", "backward", "schedule",
               "targets"});
  Deployment::Entry entry{{kernel["kernel"].text()}};
  std::string &reference = entry.call.kernel;
  if (!isIdentifier(reference))
    reference = std::filesystem::path(root.place).parent_path() / reference;
  if (kernel["name"].isGiven()) {
    entry.name = kernel["name"].text();
    if (!isIdentifier(entry.name))
      kernel["name"].refuse("must be an identifier");
  }
  if (kernel["schedule"].isGiven())
    entry.call.schedule = kernel["schedule"].text();
  if (kernel["backward"].json.is_array())
    entry.gradients = kernel["backward"].texts();
  entry.call.backward = !entry.gradients.empty() || kernel["backward"].flag();

  Words targets =
      (kernel["targets"].isGiven() ? kernel : root)["targets"].texts();
  for (const Node &signature : kernel["signatures"].items())
    for (const Words &arguments : expand(signature, kernel["for"], expansion))
      for (const std::string &target : targets) {
        expansion.add(signature, arguments);
        expansion.add(signature, entry.gradients);
        expansion.add(signature, {reference, entry.name, target,
                                  entry.call.schedule.value_or("")});
        entry.call.arguments = arguments;
        entry.call.target = target;
        entry.place = signature.place;
        deployment.entries.push_back(entry);
        if (deployment.entries.size() > maxEntries)
          root.refuse(concat("has more than ", maxEntries, " signatures"));
      }
}

} // namespace

Deployment readManifest(const std::string &path) {
  Json json = parseJson(path);
  Node root{json, path, /*isRoot=*/true};
  root.keys();
  if (Node version = root["version"]; version.json != formatVersion)
    version.refuse(version.json.is_number() && version.json > formatVersion
                       ? concat("is ", version.json,
                                ", and this normc reads up to ", formatVersion,
                                "; install a newer one")
                       : concat("must be ", formatVersion));
  root.keys({"version", "targets", "cubin", "kernels"});
  Deployment deployment{.withCubins = root["cubin"].flag(), .manifest = path};
  Expansion expansion;
  for (const Node &kernel : root["kernels"].items())
    addKernel(deployment, root, kernel, expansion);
  return deployment;
}

} // namespace normc::cli
