#include "ops/op.h"

const struct op *const op_registry[] = {&op_gemm, &op_solve, &op_conv, NULL};
