pkg_check_modules(LK_SERVER_DEPENDENCIES REQUIRED IMPORTED_TARGET GLOBAL
                  libevent_core>=2.1 libevent_pthreads libcrypto libutf8proc)

add_library(logitkit-server STATIC
    access.c buffer.c fault.c http.c http_reader.c jobs.c listener.c logprobs.c metrics.c reply.c
    request.c server.c translate.c)
target_include_directories(logitkit-server INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(logitkit-server
    PUBLIC logitkit-model PkgConfig::LK_SERVER_DEPENDENCIES Threads::Threads m)
