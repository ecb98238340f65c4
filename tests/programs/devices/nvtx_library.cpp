// A second shared object with NVTX tables of its own.
#include <nvtx3/nvToolsExt.h>

void pop_in_library() { nvtxRangePop(); }

nvtxDomainHandle_t domain_from_library() { return nvtxDomainCreateW(L"engine"); }
