// Thread-safe tables whose values are each made once, and then stay in place.

#ifndef NORMC_RUNTIME_LAUNCH_MEMO_H
#define NORMC_RUNTIME_LAUNCH_MEMO_H

#include "runtime/Launch/ForkGuard.h"
#include "support/Error.h"
#include "support/Interruption.h"

#include <array>
#include <atomic>
#include <cstring>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

namespace normc {

/// Bytes that identify something. A launch's are built without allocating.
class Key {
public:
  template <typename T>
    requires std::is_scalar_v<T>
  void add(T value) {
    append(static_cast<const void *>(&value),
           sizeof(T)); // NOLINT(bugprone-sizeof-expression)
  }
  void addText(std::string_view text) {
    add(text.size());
    if (!text.empty())
      append(text.data(), text.size());
  }
  std::string_view str() const {
    return size <= head.size() ? std::string_view(head.data(), size) : whole;
  }

private:
  void append(const void *bytes, size_t count) {
    size_t start = size;
    size = start + count;
    if (start + count <= head.size())
      std::memcpy(head.data() + start, bytes, count);
    else
      spill(start, bytes, count);
  }

  [[gnu::noinline]] void spill(size_t start, const void *bytes, size_t count) {
    if (start <= head.size())
      whole.assign(head.data(), start);
    whole.append(static_cast<const char *>(bytes), count);
  }

  std::array<char, 768> head;
  size_t size = 0;
  /// All of the bytes, once they no longer fit `head`.
  std::string whole;
};

/// A value that is made once, and then stays in place.
template <typename T>
class Once {
public:
  /// `make` returns a std::unique_ptr<T>. Other threads wait for it. If it
  /// throws, the next to ask tries again.
  template <typename Make>
  T &get(Make make) {
    if (T *made = ready.load(std::memory_order_acquire))
      return *made;
    ForkGuard guard;
    std::unique_lock making(mutex, std::defer_lock);
    waitInterruptibly([&](auto limit) { return making.try_lock_for(limit); });
    if (value)
      return *value;
    // A signal handler that runs meanwhile may ask too, and be done first.
    if (std::unique_ptr<T> made = make(); !value)
      value = std::move(made);
    ready.store(value.get(), std::memory_order_release);
    return *value;
  }

private:
  std::atomic<T *> ready = nullptr;
  std::recursive_timed_mutex mutex;
  std::unique_ptr<T> value;
};

template <typename T>
class Memo {
public:
  /// As Once::get. Only threads that want the same key wait for each other.
  template <typename Make>
  T &get(std::string_view key, Make make) {
    // Calls tend to repeat, and this spares them the lock and the hash.
    Entry *entry = latest.load(std::memory_order_acquire);
    if (!entry || entry->first != key) {
      ForkGuard guard;
      std::scoped_lock lock(mutex);
      auto found = slots.find(key);
      entry =
          &*(found == slots.end() ? slots.try_emplace(std::string(key)).first
                                  : found);
      latest.store(entry, std::memory_order_release);
    }
    return entry->second.get(make);
  }

private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void; // NOLINT(readability-identifier-naming)
  };
  using Entry = std::pair<const std::string, Once<T>>;

  std::mutex mutex;
  std::unordered_map<std::string, Once<T>, Hash, std::equal_to<>> slots;
  std::atomic<Entry *> latest = nullptr;
};

/// Values that each serve the calls that meet their guards.
template <typename T>
class Guarded {
public:
  /// The first that `serves`, which `make` adds if there is none.
  template <typename Serves, typename Make>
  T &get(Serves serves, Make make) {
    // Each call tries them in turn.
    constexpr int most = 1024;
    Once<Link> *next = &first;
    for (int count = 0; count < most; ++count) {
      bool isNew = false;
      Link &link = next->get([&] {
        isNew = true;
        return std::make_unique<Link>(make());
      });
      if (serves(*link.value))
        return *link.value;
      if (isNew)
        refuseArgument("the call's sizes do not fit in 64 bits");
      next = &link.next;
    }
    refuseArgument("this function has been specialised 1024 times, as its "
                   "source needs a size or a number to be known that keeps "
                   "changing; use that only in arithmetic and shapes");
  }

private:
  struct Link {
    explicit Link(std::unique_ptr<T> value) : value(std::move(value)) {}

    std::unique_ptr<T> value;
    Once<Link> next;
  };

  Once<Link> first;
};

/// A Memo that keeps a value only while someone else does. It must outlive all.
template <typename T>
class WeakMemo {
public:
  template <typename Make>
  std::shared_ptr<T> get(std::string_view key, Make make) {
    std::shared_ptr<Slot> slot = findSlot(std::string(key));
    return {slot, &slot->value.get(make)};
  }

private:
  struct Slot {
    Slot(WeakMemo &memo, std::string key) : memo(memo), key(std::move(key)) {}
    Slot(const Slot &) = delete;
    Slot &operator=(const Slot &) = delete;
    ~Slot() {
      ForkGuard guard;
      std::scoped_lock lock(memo.mutex);
      // Another thread may have put a new one in its place.
      if (auto found = memo.slots.find(key);
          found != memo.slots.end() && found->second.expired())
        memo.slots.erase(found);
    }

    WeakMemo &memo;
    std::string key;
    Once<T> value;
  };

  std::shared_ptr<Slot> findSlot(const std::string &key) {
    ForkGuard guard;
    std::scoped_lock lock(mutex);
    std::weak_ptr<Slot> &known = slots[key];
    std::shared_ptr<Slot> slot = known.lock();
    if (!slot)
      known = slot = std::make_shared<Slot>(*this, key);
    return slot;
  }

  std::mutex mutex;
  std::unordered_map<std::string, std::weak_ptr<Slot>> slots;
};

/// The one T of the process. It is never destroyed, since other threads may
/// still be launching while this one exits.
template <typename T>
T &immortal() {
  static T *const instance = new T;
  return *instance;
}

} // namespace normc

#endif // NORMC_RUNTIME_LAUNCH_MEMO_H
