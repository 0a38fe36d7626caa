/* Fails a program with a message that Python wrote. _refusal.py says when. */
#ifndef BO_JAX_REFUSAL_H
#define BO_JAX_REFUSAL_H

#include "call.h"

/* (holds, message) -> True. The message ends with a zero byte. */
static failure require(const item *call)
{
    const bo_tensor *holds = call->operands, *message = holds + 1, *result = call->results;
    REQUIRE(call->operand_count == 2 && bytes_of(holds) == 1 && bytes_of(result) == 1, MALFORMED);
    REQUIRE(bytes_of(message) && memchr(message->data, 0, bytes_of(message)), MALFORMED);
    REQUIRE(*(const uint8_t *)holds->data, message->data);
    *(uint8_t *)result->data = 1;
    return SUCCESS;
}

#endif
