// AMD's GPUs, through the HIP runtime of ROCm 6 or later.

#include "runtime/Devices/DriverConstants.h"
#include "runtime/Devices/Gpu.h"
#include "support/Error.h"

#include <dlfcn.h>
#include <link.h>

namespace normc {
namespace {

constexpr std::string_view libraryName = "libamdhip64.so";

/// PyTorch brings a copy of its own, and its streams and memory mean nothing to
/// any other.
std::string findLoadedLibrary() {
  std::string path;
  dl_iterate_phdr(
      [](dl_phdr_info *file, size_t, void *result) {
        std::string_view name = file->dlpi_name;
        if (!name.substr(name.rfind('/') + 1).starts_with("libamdhip64"))
          return 0;
        *static_cast<std::string *>(result) = name;
        return 1;
      },
      &path);
  return path;
}

void *openLibrary() {
  if (std::string loaded = findLoadedLibrary(); !loaded.empty())
    if (void *library = dlopen(loaded.c_str(), RTLD_NOW | RTLD_NOLOAD))
      return library;

  std::vector<std::string> folders{"", "/opt/rocm/lib/"};
  if (const char *root = std::getenv("ROCM_PATH"); root && *root)
    folders.insert(folders.begin(), root + std::string("/lib/"));

  for (const std::string &folder : folders)
    for (const char *version : {".7", ".6", ""}) {
      std::string path = folder + std::string(libraryName) + version;
      if (void *library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL))
        return library;
      // A library that is there, but lacks another.
      if (std::string reason = dlerror();
          !reason.starts_with(path + ": cannot open"))
        throw Failure(ErrorKind::Device, "the HIP runtime " + path +
                                             " cannot be loaded: " + reason);
    }
  throw Failure(ErrorKind::Device,
                "no HIP runtime was found: normc looked for libamdhip64.so.7, "
                ".so.6 and .so in this process, in $ROCM_PATH/lib, on the "
                "library path and in /opt/rocm/lib; install ROCm 6 or later, "
                "or use the target cpu or sim:gfx942, or gfx942 to compile");
}

class HipDriver : public GpuDriver {
public:
  static const HipDriver &get() {
    static const HipDriver &driver = *new HipDriver;
    return driver;
  }

  std::string describeVersion() const override {
    int version = 0;
    check(getVersion(&version), "tell its version");
    return "HIP " + std::to_string(version / 10'000'000) + "." +
           std::to_string(version / 100'000 % 100);
  }

  const char *(*getErrorString)(Result) = nullptr;
  Result (*clearLastError)() = nullptr;
  Result (*getProperties)(hip::Properties *, int) = nullptr;
  Result (*getDevice)(int *) = nullptr;
  Result (*setDevice)(int) = nullptr;
  Result (*loadModule)(Handle *, const void *) = nullptr;

private:
  HipDriver() : GpuDriver("the HIP runtime", openLibrary()) {
    endOfOptions = hip::endOfOptions;
#define NORMC_BIND(member, cuda, hip, ...) bind(member, #hip);
    NORMC_GPU_FUNCTIONS(NORMC_BIND)
#undef NORMC_BIND
    bind(getErrorString, "hipGetErrorString");
    bind(clearLastError, "hipGetLastError");
    bind(getProperties, "hipGetDevicePropertiesR0600");
    bind(getDevice, "hipGetDevice");
    bind(setDevice, "hipSetDevice");
    bind(loadModule, "hipModuleLoadData");
    check(init(0), "start");
  }

  std::string takeError(Result result) const final {
    // Or PyTorch would report it after its own next launch.
    clearLastError();
    return getErrorString(result) +
           (" (HIP error " + std::to_string(result) + ")") +
           (result == hip::noDevice
                ? "; check that you can open /dev/kfd, and that "
                  "HIP_VISIBLE_DEVICES does not hide the GPU"
                : "");
  }
};

class HipGpu : public Gpu {
public:
  explicit HipGpu(int ordinal) : Gpu(HipDriver::get()), ordinal(ordinal) {
    hip::Properties properties{};
    if (GpuDriver::Result result = hip.getProperties(&properties, ordinal))
      hip.fail(result, "open GPU " + std::to_string(ordinal));
    properties.name.back() = properties.architecture.back() = 0;
    name = properties.name.data();
    architecture = properties.architecture.data();
    smCount = properties.smCount;
    sharedBytes = static_cast<int64_t>(properties.sharedBytes);
  }

private:
  std::optional<int> enter() const override {
    int current = 0;
    hip.check(hip.getDevice(&current), "find the current GPU");
    if (current == ordinal)
      return std::nullopt;
    hip.check(hip.setDevice(ordinal), "switch to the GPU");
    return current;
  }

  void leave(int previous) const override { hip.setDevice(previous); }

  GpuDriver::Handle loadModule(const std::string &code) const override {
    GpuDriver::Handle module = nullptr;
    if (GpuDriver::Result result = hip.loadModule(&module, code.data()))
      hip.fail(result, "load the kernel for " + architecture + " with " +
                           hip.describeVersion());
    return module;
  }

  const HipDriver &hip = HipDriver::get();
  int ordinal;
};

} // namespace

constinit const GpuVendor amd{
    "hip", kDLROCM, []() -> const GpuDriver & { return HipDriver::get(); },
    [](int ordinal, GpuContext) -> std::unique_ptr<Gpu> {
      return std::make_unique<HipGpu>(ordinal);
    }};

} // namespace normc
