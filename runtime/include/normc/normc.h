/* The C API of normc: load kernels and launch them on DLPack tensors. libnormc
 * has all of it, and compiles a kernel from source at its first launch.
 * libnormc_rt has all but the last section, and runs only artifacts.
 *
 * A function that can fail returns a normc_error, which the caller owns, or
 * NULL on success. Every function may be called from any thread, and a handle
 * may be used by several threads at once. Strings are UTF-8. No function
 * prints, and a callback must not throw or longjmp. */

#ifndef NORMC_NORMC_H
#define NORMC_NORMC_H

#include <normc/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#define NORMC_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, such as "0.1.0". */
NORMC_API const char *normc_version(void);

/* Errors ------------------------------------------------------------------ */

typedef struct normc_error normc_error;

typedef enum normc_error_kind {
  NORMC_ERROR_SOURCE = 1,   /* a mistake in a kernel's source */
  NORMC_ERROR_ARGUMENT = 2, /* a mistake in a call */
  NORMC_ERROR_FILE = 3,     /* a file cannot be read or written */
  NORMC_ERROR_DEVICE = 4,   /* a driver or tool is missing, or has failed */
  NORMC_ERROR_FAULT = 5,    /* the simulator caught an invalid access */
  NORMC_ERROR_INTERNAL = 6  /* a bug in normc, or no memory left */
} normc_error_kind;

NORMC_API normc_error_kind normc_error_get_kind(const normc_error *error);
/* Valid until the error is freed. */
NORMC_API const char *normc_error_message(const normc_error *error);
NORMC_API void normc_error_free(normc_error *error);

/* Modules and kernels ----------------------------------------------------- */

/* A parsed source file, or an artifact. */
typedef struct normc_module normc_module;
/* One decorated function, with the variants loaded for it so far. */
typedef struct normc_kernel normc_kernel;

/* An artifact holds machine code, so load only one that you trust. The bytes
 * are copied, and `name` stands for them in error messages. */
NORMC_API normc_error *normc_artifact_load(const char *path,
                                           normc_module **module);
NORMC_API normc_error *normc_artifact_parse(const void *bytes, size_t size,
                                            const char *name,
                                            normc_module **module);
/* For generated C. Gives the artifact's first kernel, which `slot` keeps for
 * good. `slot` starts as NULL, and only this function may touch it. */
NORMC_API normc_error *normc_artifact_embedded(const void *bytes, size_t size,
                                               normc_kernel **slot,
                                               normc_kernel **kernel);
NORMC_API void normc_module_free(normc_module *module);

NORMC_API size_t normc_module_kernel_count(const normc_module *module);
/* Valid until the module is freed. NULL if `index` is out of range. */
NORMC_API const char *normc_module_kernel_name(const normc_module *module,
                                               size_t index);
/* The kernel is the caller's to free, and may outlive the module. */
NORMC_API normc_error *normc_module_get_kernel(const normc_module *module,
                                               const char *name,
                                               normc_kernel **kernel);
/* Launches of the kernel that are still queued on a GPU stay valid. */
NORMC_API void normc_kernel_free(normc_kernel *kernel);

typedef enum normc_form {
  NORMC_FORM_POINTERS = 0, /* @normc.jit: it takes a grid */
  NORMC_FORM_ROWS = 1,     /* @normc.rowwise: it has results */
  NORMC_FORM_TENSORS = 2   /* @normc.fuse: it has results */
} normc_form;

NORMC_API normc_form normc_kernel_form(const normc_kernel *kernel);
/* Whether that is NORMC_FORM_ROWS. */
NORMC_API int normc_kernel_is_rowwise(const normc_kernel *kernel);
NORMC_API size_t normc_kernel_parameter_count(const normc_kernel *kernel);
/* Valid until the kernel is freed. NULL if `index` is out of range. */
NORMC_API const char *normc_kernel_parameter_name(const normc_kernel *kernel,
                                                  size_t index);

/* Launching --------------------------------------------------------------- */

typedef enum normc_value_kind {
  NORMC_VALUE_DEFAULT = 0, /* not given: the default, or the runtime's pick */
  NORMC_VALUE_NONE = 1,
  NORMC_VALUE_BOOL = 2, /* in `integer` */
  NORMC_VALUE_INT = 3,
  NORMC_VALUE_FLOAT = 4,
  NORMC_VALUE_STRING = 5,
  NORMC_VALUE_DTYPE = 6,
  NORMC_VALUE_TENSOR = 7,
  NORMC_VALUE_CONST_TENSOR = 8, /* a kernel that stores to it is refused */
  NORMC_VALUE_INTEGERS = 9 /* a tuple, which only a tensor function takes */
} normc_value_kind;

typedef struct normc_integers {
  const int64_t *items;
  size_t count;
} normc_integers;

/* One argument. What it points to is needed only during the call. */
typedef struct normc_value {
  normc_value_kind kind;
  union {
    int64_t integer;
    double real;
    const char *string;
    DLDataType dtype;
    const DLTensor *tensor;
    const normc_integers *integers;
  } as;
} normc_value;

/* A result that needs memory. */
typedef struct normc_result {
  size_t index;
  size_t count; /* of all the function's results */
  int in_tuple; /* zero if the function returns one bare value */
  DLDevice device;
  DLDataType dtype;
  int32_t ndim;
  const int64_t *shape;
  /* Those of the memory format that PyTorch would give it, in elements. NULL
   * means contiguous. A tensor with other strides is filled too. */
  const int64_t *strides;
} normc_result;

/* Returns a tensor as `result` describes it, or NULL to fail the launch. The
 * DLTensor must stay valid until normc_launch returns. */
typedef const DLTensor *(*normc_allocate_fn)(void *context,
                                             const normc_result *result);

/* Scratch memory, for partial sums and for the statistics that one of a call's
 * kernels leaves for the next. */
typedef struct normc_allocator {
  /* Returns memory on `device` that is aligned to 16 bytes and can be used on
   * `stream`, or NULL to fail the launch. It is called at most once a launch.
   */
  void *(*allocate)(void *context, DLDevice device, size_t bytes, void *stream);
  /* May be NULL. It is called before the launch returns, so on a GPU only work
   * that is queued later on `stream` may reuse the memory. */
  void (*release)(void *context, DLDevice device, void *memory, void *stream);
  void *context;
} normc_allocator;

typedef enum normc_call_flag {
  /* A pointer-level kernel rounds each product before it adds it. */
  NORMC_CALL_NO_FP_FUSION = 1,
  /* No programmatic dependent launch: each of the call's kernels starts after
   * the one ahead has ended. */
  NORMC_CALL_NO_PDL = 2,
  /* A tensor function changes no argument in place. The new values are further
   * results, after all others. */
  NORMC_CALL_RETURN_UPDATES = 4
} normc_call_flag;

/* One launch. Zero it, set `size`, then set the fields that you need. */
typedef struct normc_call {
  size_t size; /* sizeof(normc_call), so that later versions can add fields */

  /* In parameter order. Those left off the end are NORMC_VALUE_DEFAULT. */
  const normc_value *args;
  size_t arg_count;

  /* Pointer-level kernels: the number of programs on one to three axes. */
  const int64_t *grid;
  size_t grid_rank;

  /* Row and tensor functions: either no tensors or one for each result. A
   * result may be one of the inputs. `allocate` is called for each one missing
   * or NULL. */
  const DLTensor *const *results;
  size_t result_count;
  normc_allocate_fn allocate;
  void *allocate_context;

  /* NULL means malloc, or the stream-ordered pool of the GPU's driver. */
  const normc_allocator *scratch;

  /* The CUstream or hipStream_t for GPU tensors. The call runs in its context.
   * NULL is the default stream of the current context, or of the primary one if
   * none of the tensors' GPU is current. */
  void *stream;

  /* Where tensors in host memory run: "cpu", "sim:ARCH", or "cuda" or
   * "hip", which copy them to the GPU and back. NULL means $NORMC_TARGET, else
   * "cpu". GPU tensors always run on their own device. */
  const char *target;

  /* Pins fields of the schedule: "threads_per_row=64,rows_per_block=2". */
  const char *schedule;
  /* A hint, which the scheduler may overrule. Zero for none. */
  int32_t num_warps;
  uint32_t flags; /* any of normc_call_flag */
} normc_call;

/* Returns when the launch is queued for GPU tensors, and when it is complete
 * for host tensors. */
NORMC_API normc_error *normc_launch(normc_kernel *kernel,
                                    const normc_call *call);

/* Derivatives ------------------------------------------------------------- */

/* A function's forward and backward, for one list of argument types. That of a
 * tensor function is also for certain shapes, and refuses others. It is valid
 * until its kernel is freed. */
typedef struct normc_derivative normc_derivative;

/* Reads only the types and shapes of the call's arguments. `wanted` has a flag
 * for each of them: whether its gradient will be asked for. NULL means every
 * tensor of floats. Asking again is cheap. */
NORMC_API normc_error *normc_differentiate(normc_kernel *kernel,
                                           const normc_call *call,
                                           const uint8_t *wanted,
                                           const normc_derivative **derivative);

/* The forward's results are the function's own, and then some saved scalars for
 * each row. Those have a last axis of 1, and are float32 unless the function
 * computes them in another dtype; `allocate` is told which. A tensor function
 * saves its statistics, with a dimension for each axis that they vary along. */
NORMC_API size_t
normc_derivative_result_count(const normc_derivative *derivative);
NORMC_API size_t
normc_derivative_saved_count(const normc_derivative *derivative);
/* Whether the backward reads that argument, or that result of the forward. */
NORMC_API int
normc_derivative_reads_argument(const normc_derivative *derivative,
                                size_t index);
NORMC_API int normc_derivative_reads_result(const normc_derivative *derivative,
                                            size_t index);
/* The first argument whose gradient is the same as this one's, if both have one
 * shape and dtype. So a backward need write only one of them. */
NORMC_API size_t normc_derivative_same_gradient(
    const normc_derivative *derivative, size_t index);

/* As normc_launch, with the saved results too. */
NORMC_API normc_error *normc_launch_forward(const normc_derivative *derivative,
                                            const normc_call *call);

/* `call` has the forward's arguments and results again. Of those that are not
 * read, a result may be NULL, and an argument may have NULL data. `incoming`
 * has an entry for each of the function's own results: its gradient, or NULL.
 * `outgoing` has one for each of the call's arguments: NULL, or a contiguous
 * tensor of its shape and any float dtype, which its gradient overwrites. For a
 * tensor function it may have any strides. */
NORMC_API normc_error *normc_launch_backward(const normc_derivative *derivative,
                                             const normc_call *call,
                                             const DLTensor *const *incoming,
                                             const DLTensor *const *outgoing);

/* Tapes ------------------------------------------------------------------- */

/* What one forward has left for its backward: the call's constants and shapes,
 * and where the tensors lie that the backward reads. It owns none of their
 * memory, and can be used until its kernel is freed. */
typedef struct normc_tape normc_tape;

/* Is normc_differentiate and then normc_launch_forward, and gives a tape. */
NORMC_API normc_error *normc_tape_record(normc_kernel *kernel,
                                         const normc_call *call,
                                         const uint8_t *wanted,
                                         normc_tape **tape);
NORMC_API void normc_tape_free(normc_tape *tape);

/* It says which arguments and results the backward reads. */
NORMC_API const normc_derivative *normc_tape_derivative(const normc_tape *tape);
/* The backward's results are the wanted gradients, in the order of their
 * arguments. Arguments whose gradients are equal share one. */
NORMC_API size_t normc_tape_gradient_count(const normc_tape *tape);
/* Which of those is this argument's. SIZE_MAX if none is. */
NORMC_API size_t normc_tape_gradient_index(const normc_tape *tape,
                                           size_t argument);

/* `kept` is NULL if what the backward reads is still where the forward had it.
 * Otherwise it lists those arguments and then those results, in order.
 * `incoming` is as for normc_launch_backward. `call` has no arguments: it gives
 * the stream and the like, and `results` or `allocate` for the gradients, which
 * are as `outgoing` is there. */
NORMC_API normc_error *normc_tape_backward(const normc_tape *tape,
                                           const DLTensor *const *kept,
                                           const DLTensor *const *incoming,
                                           const normc_call *call);

/* Warnings ---------------------------------------------------------------- */

/* Receives warnings, such as that the cache cannot be written, on the thread
 * that launches. They are dropped until a handler is set. */
typedef void (*normc_warning_fn)(void *context, const char *message);
NORMC_API void normc_set_warning_handler(normc_warning_fn handler,
                                         void *context);

/* The JIT, which only libnormc has ---------------------------------------- */

/* `name` stands for the file in error messages. Nothing in the text is run.
 * These two refuse an artifact. */
NORMC_API normc_error *normc_module_parse(const char *text, size_t size,
                                          const char *name,
                                          normc_module **module);
NORMC_API normc_error *normc_module_load(const char *path,
                                         normc_module **module);
/* The norm library that is built into normc. */
NORMC_API normc_error *normc_module_builtin(normc_module **module);

/* From now on, a kernel from source takes the artifact's code wherever that
 * serves a call, and so does not compile. The module may then be freed. */
NORMC_API normc_error *normc_preload(const normc_module *artifact);

/* Variants that this process has compiled, and has found in the disk cache. */
NORMC_API uint64_t normc_stats_compiles(void);
NORMC_API uint64_t normc_stats_disk_hits(void);

#ifdef __cplusplus
}
#endif

#endif /* NORMC_NORMC_H */
