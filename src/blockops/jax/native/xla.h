/* What we use of XLA's foreign function interface, so that the build needs no JAX. Each `xla_` name stands
   for the `XLA_FFI_` one, with which a test compares it. A structure ends at the last field that we touch. */
#ifndef BO_JAX_XLA_H
#define BO_JAX_XLA_H

#include <stddef.h>
#include <stdint.h>

enum {
    xla_API_MAJOR = 0,
    xla_API_MINOR = 3,
    xla_Extension_Metadata = 1,
    xla_ExecutionStage_EXECUTE = 3,
    xla_ArgType_BUFFER = 1,
    xla_RetType_BUFFER = 1,
    xla_AttrType_ARRAY = 1,
    xla_Error_Code_INVALID_ARGUMENT = 3,
    xla_Error_Code_RESOURCE_EXHAUSTED = 8,
    xla_DataType_PRED = 1,
    xla_DataType_S8 = 2,
    xla_DataType_S16 = 3,
    xla_DataType_S32 = 4,
    xla_DataType_S64 = 5,
    xla_DataType_U8 = 6,
    xla_DataType_U16 = 7,
    xla_DataType_U32 = 8,
    xla_DataType_U64 = 9,
    xla_DataType_F16 = 10,
    xla_DataType_F32 = 11,
    xla_DataType_F64 = 12,
    xla_DataType_BF16 = 16,
};

typedef struct xla_Error xla_Error;

typedef struct {
    size_t struct_size;
    int type;
    void *next;
} xla_Extension_Base;

typedef struct {
    size_t struct_size;
    void *extension_start;
    int major_version;
    int minor_version;
} xla_Api_Version;

typedef struct {
    size_t struct_size;
    xla_Api_Version api_version;
    uint32_t traits;
} xla_Metadata;

typedef struct {
    xla_Extension_Base extension_base;
    xla_Metadata *metadata;
} xla_Metadata_Extension;

typedef struct {
    size_t struct_size;
    void *extension_start;
    int dtype;
    void *data;
    int64_t rank;
    int64_t *dims;
} xla_Buffer;

typedef struct {
    const char *ptr;
    size_t len;
} xla_ByteSpan;

typedef struct {
    int dtype;
    size_t size;
    void *data;
} xla_Array;

typedef struct {
    size_t struct_size;
    void *extension_start;
    int64_t size;
    int *types;
    void **args;
} xla_Args;

typedef struct {
    size_t struct_size;
    void *extension_start;
    int64_t size;
    int *types;
    void **rets;
} xla_Rets;

typedef struct {
    size_t struct_size;
    void *extension_start;
    int64_t size;
    int *types;
    xla_ByteSpan **names;
    void **attrs;
} xla_Attrs;

typedef struct {
    size_t struct_size;
    void *extension_start;
    const char *message;
    int errc;
} xla_Error_Create_Args;

typedef struct {
    size_t struct_size;
    void *extension_start;
    xla_Error *error;
} xla_Error_Destroy_Args;

typedef struct {
    size_t struct_size;
    void *extension_start;
    void *ctx;
    void (*task)(void *);
    void *data;
} xla_ThreadPool_Schedule_Args;

typedef struct {
    size_t struct_size;
    void *extension_start;
    void *ctx;
    int64_t *num_threads;
} xla_ThreadPool_NumThreads_Args;

typedef struct {
    size_t struct_size;
    void *extension_start;
    xla_Api_Version api_version;
    const void *internal_api;
    xla_Error *(*XLA_FFI_Error_Create)(xla_Error_Create_Args *);
    void *unused_error_details;
    void (*XLA_FFI_Error_Destroy)(xla_Error_Destroy_Args *);
    void *unused[8];
    xla_Error *(*XLA_FFI_ThreadPool_Schedule)(xla_ThreadPool_Schedule_Args *);
    xla_Error *(*XLA_FFI_ThreadPool_NumThreads)(xla_ThreadPool_NumThreads_Args *);
} xla_Api;

typedef struct {
    size_t struct_size;
    xla_Extension_Base *extension_start;
    const xla_Api *api;
    void *ctx;
    int stage;
    xla_Args args;
    xla_Rets rets;
    xla_Attrs attrs;
} xla_CallFrame;

#endif
