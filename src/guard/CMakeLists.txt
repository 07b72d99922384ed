pkg_check_modules(LK_GUARD_DEPENDENCIES REQUIRED IMPORTED_TARGET GLOBAL jansson libutf8proc)
lk_library(logitkit-guard
    charset.c dfa.c distance.c engine.c masks.c nfa.c patterns.c prepare.c regex_compile.c
    regex_parse.c unicode.c vocabulary.c)
target_include_directories(logitkit-guard PRIVATE ..)
target_link_libraries(logitkit-guard PUBLIC logitkit PRIVATE PkgConfig::LK_GUARD_DEPENDENCIES)
