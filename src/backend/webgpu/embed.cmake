# Joins each shader in the folders of FROM with the parts that it includes, and writes it whole to
# TO, where a browser can take it. One that includes `lanes` has a second form, for subgroups. Then
# writes all of them to embedded.c, with the bindings and constants that they declare.
cmake_minimum_required(VERSION 3.21)
include(${FROM}/from_c.cmake)

# The file names in TO are public. These differ from those of their sources.
set(public_names candidates:offer loop_check:count make_tasks:open
    matmul:product penalties:edit rope_kv:store row_stats:survey
    step_result:pick)

# Appends the file to `text`, after the parts that are not yet `included`.
function(append_shader path lanes)
    file(READ ${path} own)
    string(REGEX MATCHALL "// #include [a-z_0-9/]+" parts "${own}")
    list(TRANSFORM parts REPLACE ".* " "")
    foreach(part ${parts})
        if(NOT part IN_LIST included)
            list(APPEND included ${part})
            string(REGEX REPLACE "/lanes$" /lanes_${lanes} part ${part})
            append_shader(${FROM}/${part}.wgsl ${lanes})
        endif()
    endforeach()
    string(REGEX REPLACE "// #include [a-z_0-9/]+\n" "" own "${own}")
    expand_from_c(own)
    set(text "${text}${own}\n" PARENT_SCOPE)
    set(included ${included} PARENT_SCOPE)
endfunction()

function(embed name text)
    string(HEX "${text}" hex)
    string(REGEX REPLACE "(..)" "0x\\1," bytes ${hex})
    set(arrays "${arrays}static const char ${name}[] = {${bytes}0};\n" PARENT_SCOPE)
endfunction()

file(REMOVE_RECURSE ${TO})
file(GLOB paths ${FROM}/*/*.wgsl)
foreach(path ${paths})
    cmake_path(GET path STEM name)
    look_up(public ${name} ${name} ${public_names})
    set(text "")
    set(included "")
    append_shader(${path} plain)
    file(WRITE ${TO}/${public}.wgsl "${text}")
    embed(${name}_plain "${text}")

    set(second ${name}_plain)
    if(runtime/parts/lanes IN_LIST included)
        set(text "")
        set(included "")
        append_shader(${path} subgroups)
        # Browsers need this line, which wgpu refuses.
        file(WRITE ${TO}/${public}.subgroups.wgsl "enable subgroups;\n\n${text}")
        set(second ${name}_subgroups)
        embed(${second} "${text}")
    endif()

    string(REGEX MATCHALL "@id\\(" constants "${text}")
    list(LENGTH constants constant_count)
    set(binding "@binding\\(([0-9]+)\\) var<([a-z_, ]+)> ([a-z_0-9]+)")
    string(REGEX MATCHALL ${binding} bindings "${text}")
    list(TRANSFORM bindings REPLACE ${binding} "{\"\\3\", \\1, WGPUBufferBindingType_\\2}")
    list(TRANSFORM bindings REPLACE "_uniform" "_Uniform")
    list(TRANSFORM bindings REPLACE "_storage, read_write" "_Storage")
    list(TRANSFORM bindings REPLACE "_storage" "_ReadOnlyStorage")
    list(LENGTH bindings binding_count)
    list(JOIN bindings ", " bindings)
    string(APPEND table "    {\"${name}\", ${name}_plain, ${second}, ${constant_count}, "
                        "${binding_count}, {${bindings}}},\n")
endforeach()

get_property(checks GLOBAL PROPERTY checks)
file(WRITE embedded.c "${headers}\n${checks}\n${arrays}\n"
                      "const lk_shader lk_shaders[] = {\n${table}    {0}};\n")
