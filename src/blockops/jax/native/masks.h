/* The library takes a mask of sequences as zeros and ones. XLA hands on the bytes of a NumPy array, in which
   True may be any byte but 0. Pillow stores it as 255. */
#ifndef BO_JAX_MASKS_H
#define BO_JAX_MASKS_H

#include "call.h"

static bool has_other_trues(const uint8_t *bytes, size_t size)
{
    uint64_t united = 0, word;
    size_t i = 0;
    for (; i + sizeof word <= size; i += sizeof word) {
        memcpy(&word, bytes + i, sizeof word);
        united |= word;
    }
    for (; i < size; i++) united |= bytes[i];
    return united & ~UINT64_C(0x0101010101010101);
}

/* For a kernel whose second operand may be a mask. That is copied only if it has other bytes. */
static failure run_on_zeros_and_ones(kernel run, const item *call)
{
    const bo_tensor *mask = &call->operands[1];
    if (call->operand_count < 2 || mask->dtype != BO_BOOL) return run(call);
    const uint8_t *bytes = mask->data;
    const size_t size = bytes_of(mask);
    if (!has_other_trues(bytes, size)) return run(call);

    uint8_t *copy = malloc(size);
    if (!copy) return (failure){xla_Error_Code_RESOURCE_EXHAUSTED, "there is no memory for a copy of mask"};
    for (size_t i = 0; i < size; i++) copy[i] = bytes[i] != 0;
    bo_tensor operands[MOST_TENSORS];
    memcpy(operands, call->operands, (size_t)call->operand_count * sizeof *operands);
    operands[1].data = copy;
    item mended = *call;
    mended.operands = operands;
    const failure failed = run(&mended);
    free(copy);
    return failed;
}

#endif
