#include "harness.h"

#include "support/device.h"
#include "support/guard.h"

#include <stdio.h>
#include <string.h>

engine engines[32];
size_t engine_count;

static struct {
    const char *program;
    const char *test; /* NULL outside run_cases() */
    size_t number;
    jmp_buf escape; /* to the next case */
} current;

static scratch_block blocks[4096];
static size_t block_count;

void fail_at(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    if (current.test) {
        print_error("at %s:%d\n", file, line);
        longjmp(current.escape, 1);
    }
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
    blocks[block_count++] = (scratch_block){memory, count, size, NULL, NULL};
    return memset(memory, 0xA5, count * size);
}

scratch_block *find_scratch(const void *memory)
{
    size_t i = block_count;
    while (i && blocks[i - 1].memory != memory)
        i--;
    CHECK(i, "%p is not from scratch()", memory);
    return &blocks[i - 1];
}

void free_scratch(void)
{
    while (block_count) {
        const scratch_block *block = &blocks[--block_count];
        if (block->free_twin)
            block->free_twin(block->twin);
        guarded_free(block->memory, block->count * block->size);
    }
}

static void print_replay(void)
{
    static const char *const settings[] = {"LK_DEVICE", "LK_ISA", "LK_FULL", "LK_SMALL"};
    print_error("replay:");
    for (size_t i = 0; i < COUNT(settings); i++)
        if (getenv(settings[i]))
            print_error(" %s=%s", settings[i], getenv(settings[i]));
    print_error(" LK_CASE=%zu %s %s\n", current.number, current.program, current.test);
}

/* Engines on a GPU wait for it after each row. */
static bool takes_a_fifth(void)
{
    return engine_count && getenv("LK_DEVICE") && effort(true, false);
}

bool runs_every_case(void)
{
    return !getenv("LK_CASE") && !takes_a_fifth();
}

static bool passes(void (*run)(uint64_t *random))
{
    uint64_t random = current.number;
    if (setjmp(current.escape)) {
        print_replay();
        return false;
    }
    run(&random);
    return true;
}

void run_cases(const char *test, size_t count, void (*run)(uint64_t *random))
{
    const char *only = getenv("LK_CASE");
    size_t tried = 0, failed = 0;
    count = takes_a_fifth() ? (count + 4) / 5 : count;
    current.test = test;
    for (; tried < (only ? 1 : count) && failed < 4; tried++) {
        current.number = only ? strtoul(only, NULL, 10) : tried;
        failed += !passes(run);
        free_scratch();
    }
    current.test = NULL;
    CHECK(!failed, "%zu of the first %zu cases failed", failed, tried);
}

size_t current_case(void)
{
    return current.number;
}

/* A case that is still current has failed an assertion or crashed. */
int harness_end_test(void **state)
{
    (void)state;
    if (current.test)
        print_replay();
    current.test = NULL;
    free_scratch();
    return 0;
}

static void add_engine(const char *isa, size_t threads)
{
    CHECK(engine_count < COUNT(engines), "too many engines");
    engine *e = &engines[engine_count++];
    const lk_device_params params = tested_device(isa, threads);
    CHECK_OK(lk_device_open(&params, &e->device));
    CHECK_OK(lk_sampler_create(e->device, LK_MAX_VOCAB, &e->sampler));
    e->name = lk_device_describe(e->device);
}

void harness_start(int argc, char **argv)
{
    current.program = argv[0];
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
}

void harness_open(void)
{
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
