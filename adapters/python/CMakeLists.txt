# The package's binaries: the extension and the CLI, linked statically, with the plug-ins beside them.
enable_language(CXX)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "") # nanobind's own files are compiled here too

nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS
    src/array.cpp src/beams.cpp src/call.cpp src/exit.cpp src/gate_up.cpp src/generate.cpp
    src/guard.cpp src/model.cpp src/module.cpp src/result.cpp src/rules.cpp src/sample.cpp
    src/shared_engine.cpp)
target_compile_options(_core PRIVATE -Wall -Wextra -Wconversion $<$<BOOL:${LK_WERROR}>:-Werror>)
target_link_libraries(_core PRIVATE logitkit-model)
target_link_options(_core PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)

if(SKBUILD)
    install(TARGETS _core logitkit-cli DESTINATION logitkit)
    lk_install_plugins(logitkit)
    return()
endif()

# Without pip, links make the build folder's python/ a place to import from.
set(package ${PROJECT_BINARY_DIR}/python/logitkit)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB parts CONFIGURE_DEPENDS logitkit/*.* logitkit/transformers)
foreach(part IN LISTS parts ITEMS ../../logitkit ../../liblogitkit-cuda.so ../../liblogitkit-webgpu.so)
    cmake_path(GET part FILENAME name)
    file(CREATE_LINK ${part} ${package}/${name} SYMBOLIC)
endforeach()
