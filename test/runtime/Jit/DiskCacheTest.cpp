#include "runtime/Jit/DiskCache.h"

#include <fstream>
#include <gmock/gmock.h>
#include <thread>

using namespace normc;
namespace fs = std::filesystem;

namespace {

class DiskCacheTest : public testing::Test {
protected:
  void SetUp() override { cache.store("ab12", artifact); }
  void TearDown() override { fs::remove_all(folder); }

  std::string readEntry() const {
    std::ifstream file(entry, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  fs::path folder =
      testing::TempDir() + "normc-cache-" + std::to_string(getpid());
  fs::path entry = folder / "ab12.normc-cache";
  DiskCache cache{folder};
  Artifact artifact{{"entry",
                     "sm_90",
                     {{16}, {.value = 0}, {.sameAs = 0, .aliasGroup = 0}},
                     {4096, 8, 256, 1, 8},
                     64,
                     32,
                     100},
                    std::string("co\0d\ne", 6)};
};

} // namespace

TEST_F(DiskCacheTest, GivesBackWhatWasStored) {
  Artifact loaded = cache.load("ab12").value();
  EXPECT_EQ(loaded.plan, artifact.plan);
  EXPECT_EQ(loaded.code, artifact.code);
}

TEST_F(DiskCacheTest, AnyFlippedBitOrTruncationIsAMiss) {
  const std::string whole = readEntry();
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string flipped = whole;
    flipped[i] ^= 1 << i % 8;
    for (const std::string &damaged : {flipped, whole.substr(0, i)}) {
      std::ofstream(entry, std::ios::binary) << damaged;
      ASSERT_FALSE(cache.load("ab12")) << i;
    }
  }
}

TEST_F(DiskCacheTest, AnEntryUnderAnotherNameIsAMiss) {
  fs::copy(entry, folder / "cd34.normc-cache");
  EXPECT_FALSE(cache.load("cd34"));
}

TEST_F(DiskCacheTest, ClearRemovesOnlyWhatNormcWrote) {
  std::ofstream(folder / "notes.normc-cache") << "keep";
  std::ofstream(folder / "ef56.normc-cache.Xy12Zw")
      << "left by a killed writer";
  EXPECT_EQ(cache.clear().entries, 1U);
  EXPECT_THAT(std::vector<fs::path>(fs::directory_iterator(folder), {}),
              testing::ElementsAre(folder / "notes.normc-cache"));
}

TEST_F(DiskCacheTest, OnlyItsOwnerCanReachIt) {
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(entry).permissions(), fs::perms(0600));
}

TEST_F(DiskCacheTest, AnEntryThatOthersCanWriteIsAMiss) {
  fs::permissions(entry, fs::perms(0644));
  EXPECT_TRUE(cache.load("ab12"));
  fs::permissions(entry, fs::perms(0664));
  EXPECT_FALSE(cache.load("ab12"));
}

TEST_F(DiskCacheTest, AnotherUsersEntryIsAMiss) {
  if (chown(entry.c_str(), geteuid() + 1, -1) != 0)
    GTEST_SKIP() << "only root can give a file away";
  EXPECT_FALSE(cache.load("ab12"));
}

TEST_F(DiskCacheTest, ItKeepsToItsCapacityAndToWhatIsInUse) {
  constexpr uint64_t capacity = 200'000;
  DiskCache small(folder, capacity);
  std::ofstream(folder / "notes") << std::string(2 * capacity, 'n');
  auto past = fs::file_time_type::clock::now() - std::chrono::hours(1);
  for (int i = 1000; i < 2000; ++i) {
    small.write(std::to_string(i), std::string(600, 'x'));
    fs::last_write_time(folder / (std::to_string(i) + ".normc-cache"),
                        past + std::chrono::seconds(i));
    if (i % 50 == 0) {
      ASSERT_TRUE(small.load("ab12")) << i;
      ASSERT_LE(small.measure().bytes, capacity) << i;
    }
  }
  EXPECT_GT(small.measure().bytes, capacity / 2);
  EXPECT_EQ(small.read("1000"), "");
  EXPECT_NE(small.read("1999"), "");
  EXPECT_TRUE(fs::exists(folder / "notes"));
}

TEST_F(DiskCacheTest, AReaderBesideEvictionGetsAllOrNothing) {
  DiskCache small(folder, 30'000);
  auto bodyOf = [](int i) {
    return std::string(9000, static_cast<char>('a' + i));
  };
  std::atomic<int> hits = 0;
  auto work = [&] {
    for (int round = 0; round < 300; ++round) {
      small.write(std::to_string(round % 7), bodyOf(round % 7));
      for (int i = 0; i < 7; ++i) {
        std::string body = small.read(std::to_string(i));
        ASSERT_TRUE(body.empty() || body == bodyOf(i));
        hits += !body.empty();
      }
    }
  };
  std::array threads{std::thread(work), std::thread(work), std::thread(work)};
  std::ranges::for_each(threads, &std::thread::join);
  EXPECT_GT(hits, 0);
}
