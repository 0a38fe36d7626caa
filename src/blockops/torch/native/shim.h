/* The part of PyTorch's stable C interface that we use. It is looked up at run time. */
#ifndef BO_TORCH_SHIM_H
#define BO_TORCH_SHIM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An owning pointer to a tensor, list, string, generator or library. */
typedef void *handle;
/* An argument or result: a number's bits, a handle, or for an optional 0 or the address of a value. */
typedef uint64_t value;
typedef void (*boxed_kernel)(value *stack, uint64_t arguments, uint64_t results);

#define SHIM_VERSION (UINT64_C(2) << 56 | UINT64_C(13) << 48)

/* Those that return an int32_t and take arguments return 0 for success. */
// clang-format off
#define LIST const int64_t *, int64_t
#define STOCK_POOLS(X, d) \
    X(int32_t, aoti_torch_cpu_max_pool##d##_with_indices, handle, LIST, LIST, LIST, LIST, int32_t, handle *, handle *) \
    X(int32_t, aoti_torch_cpu_max_pool##d##_with_indices_backward, handle, handle, LIST, LIST, LIST, LIST, int32_t, handle, handle *) \
    X(int32_t, aoti_torch_cpu_avg_pool##d, handle, LIST, LIST, LIST, int32_t, int32_t, int64_t *, handle *) \
    X(int32_t, aoti_torch_cpu_avg_pool##d##_backward, handle, handle, LIST, LIST, LIST, int32_t, int32_t, int64_t *, handle *) \
    X(int32_t, aoti_torch_cpu_adaptive_max_pool##d, handle, LIST, handle *, handle *) \
    X(int32_t, aoti_torch_cpu_adaptive_max_pool##d##_backward, handle, handle, handle, handle *) \
    X(int32_t, aoti_torch_cpu__adaptive_avg_pool##d, handle, LIST, handle *) \
    X(int32_t, aoti_torch_cpu__adaptive_avg_pool##d##_backward, handle, handle, handle *)
#define SHIM_FUNCTIONS(X) \
    X(int32_t, aoti_torch_library_init_impl, const char *, const char *, const char *, uint32_t, handle *) \
    X(int32_t, torch_library_impl, handle, const char *, boxed_kernel, uint64_t) \
    X(int32_t, torch_call_dispatcher, const char *, const char *, value *, uint64_t) \
    X(int32_t, torch_parallel_for, int64_t, int64_t, int64_t, void (*)(int64_t, int64_t, void *), void *) \
    X(int32_t, torch_get_num_threads, uint32_t *) \
    X(const char *, torch_exception_get_what_without_backtrace, void) \
    X(void, aoti_torch_check, bool, const char *, const char *, uint32_t, const char *) \
    X(int32_t, torch_list_size, handle, size_t *) X(int32_t, torch_list_get_item, handle, size_t, value *) \
    X(int32_t, torch_string_c_str, handle, const char **) X(int32_t, torch_delete_string, handle) \
    X(int32_t, torch_delete_stable_ivalue, value *) X(int32_t, torch_delete_list, handle) \
    X(int32_t, torch_new_generator_handle, handle, handle *) X(int32_t, torch_delete_generator, handle) \
    X(int32_t, aoti_torch_new_tensor_handle, handle, handle *) X(int32_t, aoti_torch_delete_tensor_object, handle) \
    X(int32_t, aoti_torch_get_dim, handle, int64_t *) X(int32_t, aoti_torch_get_dtype, handle, int32_t *) \
    X(int32_t, aoti_torch_get_numel, handle, int64_t *) X(int32_t, aoti_torch_get_sizes, handle, const int64_t **) \
    X(int32_t, aoti_torch_get_strides, handle, const int64_t **) \
    X(int32_t, aoti_torch_get_layout, handle, int32_t *) X(int32_t, aoti_torch_get_device_type, handle, int32_t *) \
    X(int32_t, torch_get_const_data_ptr, handle, void **) X(int32_t, torch_get_mutable_data_ptr, handle, void **) \
    X(int32_t, aoti_torch_empty_strided, int64_t, const int64_t *, const int64_t *, int32_t, int32_t, int32_t, handle *) \
    X(int32_t, aoti_torch_cpu_randint_generator, int64_t, LIST, handle *, int32_t *, int32_t *, int32_t *, int32_t, int32_t *, handle *) \
    X(int32_t, aoti_torch_cpu_bernoulli__float, handle, double, handle *) \
    X(int32_t, aoti_torch_cpu_bernoulli__Tensor, handle, handle, handle *) \
    X(int32_t, aoti_torch_cpu__scaled_dot_product_flash_attention_for_cpu, handle, handle, handle, double, int32_t, handle *, double *, handle *, handle *) \
    X(int32_t, aoti_torch_cpu__scaled_dot_product_flash_attention_for_cpu_backward, handle, handle, handle, handle, handle, handle, double, int32_t, handle *, double *, handle *, handle *, handle *) \
    X(int32_t, aoti_record_function_start, const char *, handle, const handle *, uint64_t, handle *) \
    X(int32_t, aoti_record_function_end, handle) X(int32_t, aoti_torch_is_defined, handle, bool *) \
    X(int32_t, aoti_torch_create_tensor_from_blob, void *, int64_t, const int64_t *, const int64_t *, int64_t, int32_t, int32_t, int32_t, handle *) \
    X(bool, aoti_torch_grad_mode_is_enabled, void) \
    X(int32_t, aoti_torch_device_type_cpu, void) X(int32_t, aoti_torch_layout_strided, void) \
    X(size_t, aoti_torch_dtype_element_size, int32_t) \
    STOCK_POOLS(X, 2d) STOCK_POOLS(X, 3d)
#define SHIM_DTYPES(X) \
    X(float16, BO_FLOAT16) X(bfloat16, BO_BFLOAT16) X(float32, BO_FLOAT32) X(float64, BO_FLOAT64) X(bool, BO_BOOL) \
    X(int8, BO_INT8) X(int16, BO_INT16) X(int32, BO_INT32) X(int64, BO_INT64) X(uint8, BO_UINT8)
// clang-format on

#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
SHIM_FUNCTIONS(DECLARE)

#endif
