#include "compiler/Frontend/Module.h"

#include <gmock/gmock.h>

using namespace normc;
using namespace normc::frontend;
using testing::ElementsAre;
using testing::HasSubstr;

static std::string errorOf(llvm::StringRef text) {
  return llvm::toString(Module::parse("k.py", text).takeError());
}

static std::vector<std::string> signaturesOf(llvm::StringRef text) {
  auto module = llvm::cantFail(Module::parse("k.py", text));
  std::vector<std::string> signatures;
  for (const Function *kernel : module->getKernels())
    signatures.push_back(kernel->signature);
  return signatures;
}

TEST(Parser, StepsOverHostCode) {
  EXPECT_THAT(signaturesOf(R"(
import torch, normc
from normc import rowwise as rows
TABLE = {k: f"{k!r}" for k in range(3)}
class Norm(torch.nn.Module):
    @staticmethod
    def forward(x, *rest, **options):
        try: return x[:, None] @ x
        except ValueError: raise
        finally: pass
@tuned(1)
@normc.jit
def first(p: "ptr", n: int = 2 * 4, *, BLOCK: nl.constexpr = 8) -> None: pass
if __name__ == "__main__":
    main()
else:
    pass
@rows
def second(x,
           eps=1e-6,  # comment
           ):
    return x
)"),
              ElementsAre("first(p, n=2 * 4, BLOCK=8)", "second(x, eps=1e-6)"));
}

TEST(Parser, StepsOverFormattedStrings) {
  for (std::string literal :
       {R"(f"{"\n".join(a)} {a["#("]}")", R"(f"{{ ' {a:'>{b}} }}")",
        "f'{a # }'\n}'", R"(rf"\{a!r:#x} \{{")", R"(f"{f"{ {1: "}"}[1] }"}")",
        R"("{")", R"(f"\N{DEGREE SIGN}\"")"})
    EXPECT_THAT(signaturesOf("print(" + literal + ")\n@jit\ndef f(x): pass\n"),
                ElementsAre("f(x)"));
  EXPECT_THAT(errorOf("a = f'{b'\n"),
              HasSubstr("1:5: error: this string is never"));
}

TEST(Parser, TakesFilesAsEditorsSaveThem) {
  EXPECT_THAT(signaturesOf("\xEF\xBB\xBF@jit\r\ndef gr\xC3\xB6\xC3\x9F"
                           "e(x):\r\n\ty = x + \\\r\n  1\r\n\treturn y"),
              ElementsAre("gr\xC3\xB6\xC3\x9F"
                          "e(x)"));
}

TEST(Parser, ErrorShowsTheLineWithACaret) {
  EXPECT_EQ(errorOf("@jit\ndef f(x):\n\t\xC3\xA9 = x +* 2\n"),
            "k.py:3:9: error: expected a value, but found '*'\n"
            "\t\xC3\xA9 = x +* 2\n"
            "\t       ^");
}

TEST(Parser, NamesEachKindOfSlip) {
  for (auto [body, message] :
       std::vector<std::pair<const char *, const char *>>{
           {"  y = (x\n", "3:7: error: this '(' is never closed"},
           {"  y = x)\n", "3:8: error: this ')' has no matching '('"},
           {"  y = 'x\n", "3:7: error: this string is never closed"},
           {"  y = 1e\n", "3:7: error: '1e' is not a valid number"},
           {"  y = x $ 2\n", "3:9: error: this character has no meaning"},
           {"  if x\n    pass\n", "3:7: error: expected ':'"},
           {"    y = 1\n  y = 2\n", "4:3: error: this indentation matches no"},
           {"  y = 1\n    y = 2\n",
            "4:5: error: expected a value, but found deeper"},
           {"  x.a = 1\n", "3:5: error: only names can be assigned to"},
           {"  f(a=1, 2)\n",
            "3:10: error: a positional argument cannot follow"},
           {"", "error: expected an indented block"}})
    EXPECT_THAT(errorOf(std::string("@jit\ndef f(x):\n") + body),
                HasSubstr(message));
}

TEST(Parser, RefusesNestingThatWouldOverflowTheStack) {
  std::string head = "@jit\ndef f(x):\n  y = ", chain = "x", branches;
  for (int i = 0; i < 100'000; ++i) {
    chain += "+x";
    branches += "  elif x: pass\n";
  }
  EXPECT_THAT(errorOf(head + chain), HasSubstr("split it up"));
  EXPECT_THAT(errorOf(head + std::string(100'000, '-') + "x"),
              HasSubstr("split it up"));
  EXPECT_THAT(
      errorOf(head + std::string(100'000, '(') + std::string(100'000, ')')),
      HasSubstr("split it up"));
  EXPECT_THAT(errorOf(head + "1\n  if x: pass\n" + branches),
              HasSubstr("split it up"));
}

TEST(Parser, ForgetsAConstantThatHostCodeMayChange) {
  auto module = llvm::cantFail(Module::parse(
      "k.py", "A = 1\nB = 2\nif A:\n  B = 3\nfor C in A: pass\n"));
  EXPECT_TRUE(std::holds_alternative<Expr>(module->lookup("A")->meaning));
  EXPECT_TRUE(std::holds_alternative<Unusable>(module->lookup("B")->meaning));
  EXPECT_TRUE(std::holds_alternative<Unusable>(module->lookup("C")->meaning));
}
