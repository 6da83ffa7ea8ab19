// The schedules that `normc tune` has found, in a file of the user's.
// docs/tuning.md describes it. It is a stored format: what any release has
// written must stay readable.

#ifndef NORMC_RUNTIME_JIT_TUNINGTABLE_H
#define NORMC_RUNTIME_JIT_TUNINGTABLE_H

#include "runtime/Launch/BoundCall.h"

#include <filesystem>
#include <map>

namespace normc {

class TuningTable {
public:
  static constexpr int formatVersion = 2;

  struct Subject {
    /// Nothing for a call that no entry can be for.
    static std::optional<Subject> of(const BoundCall &call);

    std::string device, call;
    /// A digest of what the call computes. Entries of version 1 have none.
    std::string meaning;
    int64_t width = 0;
    std::string rows;

    auto operator<=>(const Subject &) const = default;
  };
  struct Result {
    /// Empty if the default was as fast as any.
    std::string schedule;
    double microseconds = 0, defaultMicroseconds = 0;
  };

  /// $NORMC_TUNING_FILE, else normc/tuning.json in $XDG_CONFIG_HOME, else in
  /// ~/.config. It is empty if none of them is set.
  static std::filesystem::path findFile();
  /// What the JIT uses. It is read once, and a bad one is ignored with a
  /// warning.
  static const TuningTable &get();

  // These throw Failure.

  /// A file that does not exist is an empty table.
  static TuningTable read(const std::filesystem::path &file);
  /// Adds or replaces the call's entry. Other processes may do so at the same
  /// time.
  static void update(const std::filesystem::path &file, const BoundCall &call,
                     const Result &result);

  /// Empty if there is none.
  std::string_view findSchedule(const BoundCall &call) const;
  bool hasWidth(int64_t width) const;
  /// Of a tensor function's first tensor. It is the width of its entry.
  static int64_t countElements(const BoundCall &call);

private:
  using Entries = std::map<Subject, Result>;

  Entries::const_iterator find(const BoundCall &call) const;
  std::string str() const;

  Entries entries;
};

} // namespace normc

#endif // NORMC_RUNTIME_JIT_TUNINGTABLE_H
