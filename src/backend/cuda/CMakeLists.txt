# A plug-in that lk_device_open() loads on request. It holds the CUDA runtime, and needs only the
# driver.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 80-real 90a-real 90-virtual CACHE STRING "The GPUs to compile for")
endif()
enable_language(CUDA)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")

add_library(logitkit-cuda-host OBJECT ../../quant/blocks.c)
file(GLOB sources CONFIGURE_DEPENDS */*.cu)
add_library(logitkit-cuda MODULE ${sources} $<TARGET_OBJECTS:logitkit-cuda-host>)
foreach(target logitkit-cuda logitkit-cuda-host)
    target_include_directories(${target} PRIVATE ../.. ${PROJECT_SOURCE_DIR}/include)
endforeach()
set_target_properties(logitkit-cuda PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
# Scores are specified operation by operation, so nothing may be fused unasked.
target_compile_options(logitkit-cuda PRIVATE -fmad=false -Xcompiler=-Wall,-Wconversion
                       $<$<BOOL:${LK_WERROR}>:-Werror=all-warnings -Xcompiler=-Werror>)
