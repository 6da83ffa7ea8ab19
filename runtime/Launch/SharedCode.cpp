#include "runtime/Launch/SharedCode.h"

#include "runtime/Launch/Memo.h"
#include "runtime/Launch/Place.h"

namespace normc {

SharedCode
shareCode(const Place &place, std::string_view name,
          const std::function<std::unique_ptr<LoadedKernel>()> &load) {
  Key key;
  key.add(&place);
  key.addText(name);
  if (!place.gpu)
    return immortal<WeakMemo<LoadedKernel>>().get(key.str(), std::cref(load));
  return {SharedCode(),
          &immortal<Memo<LoadedKernel>>().get(key.str(), std::cref(load))};
}

} // namespace normc
