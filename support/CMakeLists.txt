# Plain data that the compiler and the runtime both speak, and file handling. It has no LLVM.
add_library(normc-support STATIC Constant.cpp Files.cpp Formulas.cpp Layout.cpp Plan.cpp Schedule.cpp)
target_link_libraries(normc-support PUBLIC nlohmann_json::nlohmann_json)
