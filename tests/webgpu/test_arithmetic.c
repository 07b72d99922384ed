/* The shaders' floating point in integers, against the CPU's own. */
#include "gpu.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

enum { PAIRS = 16384, RESULTS = 6 };

static const char entry[] =
    "alias Results = array<u32, 6>;\n"
    "@group(0) @binding(20) var<storage, read_write> io: array<Results>;\n"
    "@compute @workgroup_size(64) fn compute(@builtin(global_invocation_id) i: vec3u) {\n"
    "    let x = io[i.x][0];\n"
    "    let y = io[i.x][1];\n"
    "    io[i.x] = Results(add(x, y), multiply(x, y), divide(x, clamp(magnitude(y), 1, INFINITY - "
    "1)),\n"
    "                    float_of(x), from_half(x), to_half(x));\n"
    "}\n";

static WGPUComputePipeline compile(void)
{
    static char text[65536];
    FILE *file = fopen(SHADERS "/advance.wgsl", "rb");
    CHECK(file, "cannot open a shader in %s", SHADERS);
    memcpy(text + fread(text, 1, sizeof text - sizeof entry, file), entry, sizeof entry);
    (void)fclose(file);
    const WGPUShaderSourceWGSL source = {{NULL, WGPUSType_ShaderSourceWGSL}, {text, WGPU_STRLEN}};
    WGPUShaderModule module = wgpuDeviceCreateShaderModule(
        wgpu.device, &(WGPUShaderModuleDescriptor){.nextInChain = &source.chain});
    const WGPUComputePipelineDescriptor descriptor = {
        .compute = {.module = module, .entryPoint = {"compute", WGPU_STRLEN}}};
    WGPUComputePipeline pipeline = wgpuDeviceCreateComputePipeline(wgpu.device, &descriptor);
    wgpuShaderModuleRelease(module);
    return pipeline;
}

/* Exponents are often extreme or near `other`'s, and digits end in runs, which makes ties. */
static uint32_t awkward_bits(uint64_t *random, uint32_t other)
{
    const uint32_t near = (other >> 23) + (uint32_t)random_below(random, 53) - 26;
    const uint32_t exponents[] = {0,   1,   254,  255,  103,  112,
                                  127, 142, near, near, near, other >> 23};
    const uint32_t run = (1u << random_below(random, 24)) - 1;
    uint32_t bits = (uint32_t)random_bits(random);
    if (!one_in(random, 4))
        bits = (bits & 0x807fffff) | (exponents[random_below(random, COUNT(exponents))] & 255)
                                         << 23;
    return one_in(random, 3) ? bits : one_in(random, 3) ? bits | run : bits & ~run;
}

static WGPUComputePipeline pipeline;

static void run(void *io)
{
    const lk_webgpu_array array = twin(io);
    WGPUBindGroupLayout layout = wgpuComputePipelineGetBindGroupLayout(pipeline, 0);
    const WGPUBindGroupEntry binding = {
        .binding = 20, .buffer = array.buffer, .offset = array.offset, .size = WGPU_WHOLE_SIZE};
    WGPUBindGroup group = wgpuDeviceCreateBindGroup(
        wgpu.device,
        &(WGPUBindGroupDescriptor){.layout = layout, .entryCount = 1, .entries = &binding});
    wgpuComputePassEncoderSetPipeline(wgpu_begin(&wgpu, NULL), pipeline);
    wgpuComputePassEncoderSetBindGroup(wgpu.pass, 0, group, 0, NULL);
    wgpuComputePassEncoderDispatchWorkgroups(wgpu.pass, PAIRS / 64, 1, 1);
    copy_from_twin(io);
    wgpuBindGroupRelease(group);
    wgpuBindGroupLayoutRelease(layout);
}

static void arithmetic_case(uint64_t *random)
{
    uint32_t(*io)[RESULTS] = scratch(PAIRS, sizeof *io),
    (*given)[2] = scratch(PAIRS, sizeof *given);
    for (size_t i = 0; i < PAIRS; i++) {
        io[i][0] = given[i][0] = awkward_bits(random, (uint32_t)random_bits(random));
        io[i][1] = given[i][1] = awkward_bits(random, given[i][0]);
    }
    run(io);
    for (size_t i = 0; i < PAIRS; i++) {
        const float x = lk_bits_float(given[i][0]), y = lk_bits_float(given[i][1]);
        const float want[RESULTS] = {
            x + y,
            x * y,
            x / fmaxf(fminf(isnan(y) ? INFINITY : fabsf(y), FLT_MAX), FLT_TRUE_MIN),
            (float)given[i][0],
            lk_half_float((uint16_t)given[i][0]),
            lk_bits_float(lk_float_half(x))};
        for (size_t j = 0; j < RESULTS; j++)
            CHECK(isnan(want[j]) ? isnan(lk_bits_float(io[i][j]))
                                 : io[i][j] == lk_float_bits(want[j]),
                  "result %zu of %08x and %08x is %08x, want %08x", j, given[i][0], given[i][1],
                  io[i][j], lk_float_bits(want[j]));
    }
}

static void floats_round_as_on_the_cpu(void **state)
{
    (void)state;
    pipeline = compile();
    run_cases(__func__, effort(10, 300), arithmetic_case);
    wgpuComputePipelineRelease(pipeline);
}

int run_arithmetic_tests(void)
{
    const struct CMUnitTest arithmetic[] = {TEST(floats_round_as_on_the_cpu)};
    return cmocka_run_group_tests(arithmetic, NULL, NULL);
}
