/* Marks in PyTorch's profiler, which tell who ran a call of PyTorch's operator. `report` reads them. */
#ifndef BO_TORCH_MARKS_H
#define BO_TORCH_MARKS_H

#include "shim.h"

/* As in _marks.py. */
#define TAKEN "blockops: taken"
#define LEFT_AS_SHORT "blockops: left, short"
#define LEFT_FOR_CPU "blockops: left, CPU"
#define LEFT_AS_UNUSUAL "blockops: left, unusual"

/* It records nothing unless a profiler is running in this thread. */
static void leave_mark(const char *text)
{
    handle event = NULL;
    if (!aoti_record_function_start(text, NULL, NULL, 0, &event)) aoti_record_function_end(event);
}

#endif
