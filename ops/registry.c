#include "ops/op.h"

/* The size makes the compiler refuse more than the lists elsewhere have room for. */
const struct op *const op_registry[MAX_OPS + 1] = {&op_gemm, &op_solve, &op_conv, NULL};
