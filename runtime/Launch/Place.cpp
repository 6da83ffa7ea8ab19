#include "runtime/Launch/Place.h"

#include "support/Error.h"
#include "support/Processor.h"

#include <charconv>

namespace normc {

static std::unique_ptr<Place> open(DLDevice device, GpuContext context) {
  const GpuVendor &vendor = *findVendor(device);
  return std::make_unique<Place>(
      std::string(vendor.name) + ":" + std::to_string(device.device_id),
      /*isCpu=*/false, vendor.open(device.device_id, context), device);
}

const Place &Place::onGpu(const GpuVendor &vendor, int ordinal) {
  struct Gpus : Memo<Place> {};
  Key key;
  key.add(vendor.deviceType);
  key.add(ordinal);
  return immortal<Gpus>().get(
      key.str(), [&] { return open({vendor.deviceType, ordinal}, {}); });
}

const Place &Place::forStream(void *stream) const {
  GpuContext context = gpu ? gpu->findContext(stream) : GpuContext();
  if (!context.handle)
    return *this;
  Key key;
  key.add(context.handle);
  key.add(context.id);
  return inContexts.get(key.str(), [&] { return open(device, context); });
}

const Place &Place::withClustersBelow(int64_t blocks) const {
  Key key;
  key.add(blocks);
  return withSmallerClusters.get(key.str(), [&] {
    std::unique_ptr<Place> place = open(device, gpu->context);
    place->gpu->clusterBlocks = blocks / 2;
    return place;
  });
}

/// Of "cuda" or "cuda:1", given what follows the vendor's name.
static std::optional<int> parseOrdinal(std::string_view suffix) {
  int ordinal = 0;
  if (suffix.empty())
    return ordinal;
  auto [end, error] =
      std::from_chars(suffix.begin() + 1, suffix.end(), ordinal);
  if (suffix[0] != ':' || error != std::errc() || end != suffix.end())
    return std::nullopt;
  return ordinal;
}

const Place &Place::named(const char *target) {
  if (!target || !*target)
    target = std::getenv("NORMC_TARGET");
  std::string_view name = target && *target ? target : "cpu";
  for (const GpuVendor *vendor : gpuVendors)
    if (name.starts_with(vendor->name))
      if (std::optional<int> ordinal =
              parseOrdinal(name.substr(vendor->name.size())))
        return onGpu(*vendor, *ordinal);
  return immortal<Memo<Place>>().get(name, [&] {
    const PortableTarget *portable = findPortableTarget(name);
    return std::make_unique<Place>(
        std::string(name),
        name == "cpu" || (portable && portable->isOfHostFamily()));
  });
}

const Place &Place::forLaunch(DLDevice tensors, const char *hostTarget) {
  if (const GpuVendor *vendor = findVendor(tensors))
    return onGpu(*vendor, tensors.device_id);
  const Place &place = named(hostTarget);
  if (!place.isReal() && !place.isSimulated())
    refuseArgument("the target '" + place.name + "'" +
                   (hostTarget && *hostTarget ? "" : ", from NORMC_TARGET,") +
                   " is not a place to run; use cpu, cuda, hip, or a simulator "
                   "such as sim:sm_90 or sim:gfx942");
  return place;
}

} // namespace normc
