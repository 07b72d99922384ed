# Compiles a kernel that makes bulk copies as a driver does for sm_120, from the PTX of sm_90.
# It must not call into the driver. Takes NVCC and ROOT, the source tree.
execute_process(COMMAND ${NVCC} -std=c++17 -cubin -gencode arch=compute_90,code=sm_120
                        -I${ROOT}/src -I${ROOT}/include ${ROOT}/src/backend/cuda/matmul/gemv.cu
                        -o sm_120.cubin
                COMMAND_ERROR_IS_FATAL ANY)
file(STRINGS sm_120.cubin kernels REGEX "gemv")
file(STRINGS sm_120.cubin calls REGEX "__cuda_syscall")
if(NOT kernels)
    message(FATAL_ERROR "sm_120.cubin lacks the kernels")
elseif(calls)
    list(REMOVE_DUPLICATES calls)
    message(FATAL_ERROR "The kernels for sm_120 call the driver: ${calls}")
endif()
