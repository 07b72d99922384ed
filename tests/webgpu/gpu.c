#include "gpu.h"

#include <stdio.h>

wgpu_engine wgpu;
lk_device *gpu;
lk_sampler *cpu_sampler;

bool gpu_open(void)
{
    if (!wgpu_open(&wgpu, getenv("LK_ISA"), false)) {
        puts("skipped: there is no WebGPU device");
        return false;
    }
    if (lk_webgpu_device_wrap(wgpu.device, &gpu) != LK_OK ||
        lk_sampler_create(NULL, LK_MAX_VOCAB, &cpu_sampler) != LK_OK) {
        puts(lk_last_error());
        exit(1);
    }
    puts(lk_device_describe(gpu));
    return true;
}

void gpu_close(void)
{
    lk_sampler_destroy(cpu_sampler);
    lk_device_close(gpu);
    wgpu_close(&wgpu);
}

static void release(void *buffer)
{
    wgpuBufferRelease(buffer);
}

/* Some twins start within their buffer. */
static size_t offset_of(const scratch_block *block)
{
    return block->count % 3 * 256;
}

lk_webgpu_array twin(const void *memory)
{
    if (!memory)
        return (lk_webgpu_array)LK_WEBGPU_NONE;
    scratch_block *block = find_scratch(memory);
    if (!block->twin) {
        block->twin =
            wgpu_upload(&wgpu, memory, block->count * block->size, offset_of(block)).buffer;
        block->free_twin = release;
    }
    return (lk_webgpu_array){block->twin, offset_of(block)};
}

void copy_from_twin(void *memory)
{
    const scratch_block *block = memory ? find_scratch(memory) : NULL;
    if (block && block->count)
        wgpu_download(&wgpu, twin(memory), memory, block->count * block->size);
}

void record(const lk_webgpu_work *work)
{
    CHECK_OK(lk_webgpu_record(work, wgpu.pass ? wgpu.pass : wgpu_begin(&wgpu, NULL)));
}

lk_logits dense_logits(uint64_t *random, size_t max_rows)
{
    lk_logits logits = random_logits(random, max_rows);
    while (logits.ids)
        logits = random_logits(random, max_rows);
    return logits;
}

lk_webgpu_logits logits_twin(const lk_logits *l)
{
    return (lk_webgpu_logits){sizeof(lk_webgpu_logits),
                              twin(l->data),
                              l->rows,
                              l->vocab,
                              l->stride,
                              twin(l->bias),
                              l->bias_stride,
                              twin(l->masks),
                              l->mask_stride,
                              twin(l->mask_modes),
                              l->mask_mode,
                              l->type};
}
