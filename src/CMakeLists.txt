# lk_sources(VARIABLE FOLDERS...): their C files, without those of their subfolders.
function(lk_sources variable)
    list(TRANSFORM ARGN APPEND /*.c)
    file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
    set(${variable} ${files} PARENT_SCOPE)
endfunction()

# Stateless helpers, of which each library takes a private copy.
add_library(logitkit-support OBJECT base/cgroup.c base/cpus.c base/free_memory.c base/map.c
                                    base/memory.c base/pool.c quant/blocks.c backend/arena.c)
target_include_directories(logitkit-support PUBLIC . ${PROJECT_SOURCE_DIR}/include)

lk_sources(sources rules guard sampling interop engine engine/draft)
lk_library(logitkit base/status.c backend/device.c ${sources})
add_subdirectory(backend)

if(LK_RUNTIME)
    pkg_check_modules(LK_GUARD_DEPENDENCIES REQUIRED IMPORTED_TARGET GLOBAL jansson libutf8proc)
    lk_sources(sources grammar grammar/automaton grammar/regex grammar/json_schema
               grammar/gbnf grammar/compose)
    lk_library(logitkit-guard ${sources} format/json.c) # a private copy too
    target_link_libraries(logitkit-guard PUBLIC logitkit PRIVATE PkgConfig::LK_GUARD_DEPENDENCIES)

    pkg_check_modules(LK_DEPENDENCIES REQUIRED IMPORTED_TARGET GLOBAL
                      jansson libpcre2-8 libutf8proc)
    lk_sources(sources format chat/jinja chat tokenizer model completion)
    list(REMOVE_ITEM sources model/resolve.c)
    lk_library(logitkit-model ${sources} quant/quantize.c)
    target_link_libraries(logitkit-model PUBLIC logitkit-guard PRIVATE PkgConfig::LK_DEPENDENCIES)
endif()

if(LK_RUNTIME AND LK_HUB)
    pkg_check_modules(LK_HUB_DEPENDENCIES REQUIRED IMPORTED_TARGET GLOBAL libcurl libcrypto)
    lk_sources(sources hub)
    target_sources(logitkit-model PRIVATE ${sources} model/resolve.c)
    target_link_libraries(logitkit-model PRIVATE PkgConfig::LK_HUB_DEPENDENCIES)
endif()
