#include "blockops.h"

#define ENTRY(name) .name = bo_##name,
const bo_function_table bo_functions = {BO_FUNCTIONS(ENTRY)};
