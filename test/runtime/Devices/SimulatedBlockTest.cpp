// The simulator's faults that no compiled kernel should ever have.

#include "runtime/Devices/SimulatedBarrier.h"
#include "support/Error.h"

#include <gmock/gmock.h>

using namespace normc;

alignas(16) static std::array<uint32_t, 64> memory;

static SimulatedBlock &block() { return SimulatedBlock::current(); }

static std::string faultOf(SimulatedBlock::Entry entry, size_t codeBytes = 0) {
  auto start = reinterpret_cast<uint64_t>(memory.data());
  std::array<uint64_t, 4> slots{start, 1, 1, 1};
  Region region{"x", 0, start, start + sizeof(memory), true};
  Plan plan{.entry = "k",
            .schedule = {.threadsPerRow = 64, .rowsPerBlock = 1},
            .sharedBytes = 16};
  Launch launch{slots, {&region, 1}};
  memory.fill(0);
  try {
    SimulatedBlock(plan, entry, 32, codeBytes, launch).run({});
  } catch (const Failure &failure) {
    return failure.what();
  }
  return "";
}

TEST(SimulatedBlock, AMissingBarrierGivesAStaleValue) {
  static bool waits;
  static uint32_t seen;
  auto entry = [](const uint64_t *) {
    memory[block().threadId()] = 1;
    if (waits)
      block().waitForBlock();
    if (block().threadId() == 0)
      seen = memory[63];
  };
  for (bool each : {true, false}) {
    waits = each;
    EXPECT_EQ(faultOf(entry), "");
    EXPECT_EQ(seen, each ? 1U : 0U);
  }
}

TEST(SimulatedBlock, CatchesAMisalignedVector) {
  EXPECT_THAT(
      faultOf([](const uint64_t *) {
        block().checkAccess(&memory[1], 16, 16, 0, false, "k.py:1:2");
      }),
      testing::StartsWith("k.py:1:2: error: misaligned load of 16 bytes"));
}

TEST(SimulatedBlock, CatchesAShuffleWithALaneThatHasReturned) {
  EXPECT_THAT(faultOf([](const uint64_t *) {
                if (block().laneId() != 1)
                  block().exchange(0, block().laneId() ^ 1);
              }),
              testing::HasSubstr("a lane that has returned"));
}

static SimulatedBarrier &barrier() {
  return *reinterpret_cast<SimulatedBarrier *>(block().getSharedMemory());
}

TEST(SimulatedBlock, AnMbarriersPhaseEndsWithItsLastByte) {
  static int32_t stored;
  auto entry = [](const uint64_t *) {
    if (block().threadId() == 0) {
      barrier().initialise(1);
      barrier().arrive(8);
    }
    if (block().threadId() == 63)
      barrier().complete(stored);
    while (!barrier().tryWait(0))
      continue;
  };
  stored = 8;
  EXPECT_EQ(faultOf(entry), "");
  stored = 4;
  EXPECT_THAT(faultOf(entry), testing::HasSubstr("wait for each other"));
}

TEST(SimulatedBlock, CatchesAnMbarrierThatIsNotInitialised) {
  EXPECT_THAT(faultOf([](const uint64_t *) { barrier().complete(4); }),
              testing::HasSubstr("before it is initialised"));
}

TEST(SimulatedBlock, CatchesThreadsThatWaitForever) {
  EXPECT_THAT(faultOf([](const uint64_t *) {
                for (int round = 0; round < 100'000; ++round)
                  block().pause();
              }),
              testing::HasSubstr("wait for each other"));
}

TEST(SimulatedBlock, HasRoomForTheSpillsOfLongCode) {
  constexpr size_t words = 1 << 17;
  auto entry = [](const uint64_t *) {
    std::array<volatile uint32_t, words> spills;
    for (volatile uint32_t &word : spills)
      word = block().threadId();
    block().waitForBlock();
    for (uint32_t word : spills)
      memory[block().threadId()] += word != block().threadId();
  };
  EXPECT_EQ(faultOf(entry, /*codeBytes=*/4 * words), "");
  EXPECT_THAT(memory, testing::Each(0));
}
