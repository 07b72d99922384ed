pkg_check_modules(LK_GUARD_DEPENDENCIES REQUIRED IMPORTED_TARGET GLOBAL jansson libutf8proc)
lk_library(logitkit-guard
    charset.c nfa.c)
target_include_directories(logitkit-guard PRIVATE ..)
target_link_libraries(logitkit-guard PUBLIC logitkit PRIVATE PkgConfig::LK_GUARD_DEPENDENCIES)
