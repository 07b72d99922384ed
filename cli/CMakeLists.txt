pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

add_executable(logitkit-cli
    chat.c chat_fields.c combinations.c console.c devices.c file.c generate.c history.c json.c
    lines.c load.c main.c options.c
    output.c printer.c prompts.c reorder.c requests.c result.c runtime.c score.c score_output.c
    serve.c setup.c spool.c tokenize.c values.c)
target_link_libraries(logitkit-cli PRIVATE logitkit-server logitkit-model PkgConfig::JANSSON m)
set_target_properties(logitkit-cli PROPERTIES OUTPUT_NAME logitkit)
