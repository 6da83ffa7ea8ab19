import os

import lit.formats

build = lit_config.params["build"]
tools = [os.path.join(build, "bin"), lit_config.params["llvm_tools"], os.environ["PATH"]]

config.name = "normc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(build, "test", "lit")
config.environment["PATH"] = os.pathsep.join(tools)
