# A plug-in that lk_device_open() loads on request, so that only it needs wgpu-native.
find_library(LK_WGPU_LIBRARY wgpu_native HINTS ${PROJECT_SOURCE_DIR}/.wgpu/lib)
find_path(LK_WGPU_INCLUDE wgpu.h HINTS ${PROJECT_SOURCE_DIR}/.wgpu/include PATH_SUFFIXES webgpu)
if(NOT LK_WGPU_LIBRARY OR NOT LK_WGPU_INCLUDE)
    message(STATUS "Leaving out the WebGPU back end, as there is no wgpu-native. With micromamba or "
                   "conda, \"make setup\" installs it; else name its folder in CMAKE_PREFIX_PATH")
    return()
endif()
add_library(lk-wgpu SHARED IMPORTED GLOBAL)
set_target_properties(lk-wgpu PROPERTIES IMPORTED_LOCATION ${LK_WGPU_LIBRARY} IMPORTED_NO_SONAME ON
                                         INTERFACE_INCLUDE_DIRECTORIES ${LK_WGPU_INCLUDE})

file(GLOB_RECURSE inputs CONFIGURE_DEPENDS *.cmake *.wgsl *.h ../op.h ../../rules/*.h
     ../../quant/*.h ${PROJECT_SOURCE_DIR}/include/*.h)
add_custom_command(OUTPUT embedded.c DEPENDS ${inputs}
    COMMAND ${CMAKE_COMMAND} -DFROM=${CMAKE_CURRENT_SOURCE_DIR} -DTO=${PROJECT_BINARY_DIR}/shaders
            -DCC=${CMAKE_C_COMPILER} -DROOT=${PROJECT_SOURCE_DIR} -DWGPU=${LK_WGPU_INCLUDE}
            -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)

add_library(logitkit-webgpu MODULE
    runtime/backend.c runtime/commands.c runtime/pipelines.c runtime/plan.c runtime/readback.c
    runtime/work.c matmul/matrix.c matmul/ops.c attention/ops.c sampling/ops.c sampling/rows.c
    sampling/staging.c embedded.c ../../quant/blocks.c ../../rules/lists.c)
target_include_directories(logitkit-webgpu PRIVATE ../.. ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(logitkit-webgpu PRIVATE lk-wgpu Threads::Threads ${CMAKE_DL_LIBS})
