#include "harness.h"

#include "support/guard.h"

#include <stdio.h>
#include <string.h>

engine engines[32];
size_t engine_count;

static struct {
    const char *program;
    const char *test; /* NULL outside run_cases() */
    size_t number;
} current;

static struct {
    void *memory;
    size_t size;
} blocks[4096];
static size_t block_count;

void fail_at(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    _fail(file, line);
    abort();
}

size_t effort(size_t quick, size_t full)
{
    const char *setting = getenv("LK_FULL");
    return setting && !strcmp(setting, "1") ? full : quick;
}

void *zeroed(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    CHECK(memory, "out of memory");
    return memory;
}

void *scratch(size_t count, size_t size)
{
    CHECK(block_count < COUNT(blocks), "too many scratch blocks");
    void *memory = guarded_alloc(count * size);
    blocks[block_count].memory = memory;
    blocks[block_count++].size = count * size;
    return memset(memory, 0xA5, count * size);
}

static void free_scratch(void)
{
    for (; block_count; block_count--)
        guarded_free(blocks[block_count - 1].memory, blocks[block_count - 1].size);
}

void run_cases(const char *test, size_t count, void (*run)(uint64_t *random))
{
    const char *only = getenv("LK_CASE");
    current.test = test;
    for (size_t i = 0; i < (only ? 1 : count); i++) {
        current.number = only ? strtoul(only, NULL, 10) : i;
        uint64_t random = current.number;
        run(&random);
        free_scratch();
    }
    current.test = NULL;
}

size_t current_case(void)
{
    return current.number;
}

/* A case that is still current has failed a check or crashed. */
int harness_end_test(void **state)
{
    (void)state;
    if (current.test)
        print_error("replay: LK_CASE=%zu %s %s\n", current.number, current.program, current.test);
    current.test = NULL;
    free_scratch();
    return 0;
}

static void add_engine(const char *isa, size_t threads)
{
    CHECK(engine_count < COUNT(engines), "too many engines");
    engine *e = &engines[engine_count++];
    lk_device_params params = LK_DEVICE_PARAMS_INIT;
    params.name = getenv("LK_DEVICE");
    params.isa = isa;
    params.threads = threads;
    CHECK_OK(lk_device_open(&params, &e->device));
    CHECK_OK(lk_sampler_create(e->device, LK_MAX_VOCAB, &e->sampler));
    e->name = lk_device_describe(e->device);
}

void harness_open(const char *program)
{
    current.program = program;
    for (size_t i = 0; lk_isa_name(i) && !(i && getenv("LK_DEVICE")); i++) {
        add_engine(lk_isa_name(i), 1);
        add_engine(lk_isa_name(i), 2 + i % 3);
    }
}

void harness_close(void)
{
    for (; engine_count; engine_count--) {
        lk_sampler_destroy(engines[engine_count - 1].sampler);
        lk_device_close(engines[engine_count - 1].device);
    }
}
