target_sources(logitkit-model PRIVATE cache.c gguf.c http.c hub.c settings.c)
pkg_check_modules(LK_CURL REQUIRED IMPORTED_TARGET GLOBAL libcurl)
target_link_libraries(logitkit-model PRIVATE PkgConfig::LK_CURL)
