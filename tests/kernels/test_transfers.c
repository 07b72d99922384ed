/* Writes, copies and read-backs through the back end's interface. A device may gather or delay
 * them, but they must take effect in the order of their calls, as they do in a mirror on
 * the host. */
#include "backend/arena.h"
#include "base/memory.h"
#include "support/check.h"
#include "support/random.h"

#define BUFFERS 2
#define BUFFER_BYTES (320 << 10)
#define MAX_SLICE (6 << 10)
#define MAX_SLICES 4

typedef struct world {
    lk_device *device;
    uint64_t state;
    lk_memory buffers[BUFFERS];
    char mirrors[BUFFERS][BUFFER_BYTES];
    char source[BUFFER_BYTES];
} world;

/* A multiple of `unit`, up to `most`. */
static size_t random_size(world *w, size_t most, size_t unit)
{
    return random_below(&w->state, most / unit + 1) * unit;
}

/* Slices are crowded at the buffer's start, so that many overlap. */
static lk_memory random_slice(world *w, size_t buffer, size_t size)
{
    return lk_slice(w->buffers[buffer], random_size(w, MAX_SLICE, 4), size);
}

static void write_slice(world *w, size_t buffer, lk_memory to)
{
    for (size_t i = 0; i < to.size; i++)
        w->source[i] = (char)random_bits(&w->state);
    memcpy(w->mirrors[buffer] + to.offset, w->source, to.size);
    expect_ok(lk_write(w->device, to, w->source, to.size));
}

static void write_any(world *w)
{
    const size_t buffer = random_below(&w->state, BUFFERS), kind = random_below(&w->state, 100);
    const size_t most = kind > 20 ? 64 : kind ? MAX_SLICE : BUFFER_BYTES - MAX_SLICE;
    write_slice(w, buffer, random_slice(w, buffer, random_size(w, most, 4)));
}

static void copy_parts(world *w)
{
    const size_t target = random_below(&w->state, BUFFERS), other = (target + 1) % BUFFERS;
    const size_t count = 1 + random_below(&w->state, 200), size = 4 + random_size(w, 256, 4);
    const size_t to_pitch = size + random_size(w, 64, 4), from_pitch = size + random_size(w, 64, 4);
    const lk_memory to = random_slice(w, target, count * to_pitch),
                    from = random_slice(w, other, count * from_pitch);
    for (size_t i = 0; i < count; i++)
        memcpy(w->mirrors[target] + to.offset + i * to_pitch,
               w->mirrors[other] + from.offset + i * from_pitch, size);
    expect_ok(w->device->backend->copy(w->device, to, from, count, size));
}

/* A write after the start must not show. */
static void read_back(world *w, lk_readback *readback)
{
    const lk_backend *backend = w->device->backend;
    const size_t count = random_below(&w->state, MAX_SLICES + 1);
    lk_memory slices[MAX_SLICES];
    char want[MAX_SLICES * MAX_SLICE];
    size_t size = 0;
    for (size_t i = 0; i < count; size += slices[i++].size) {
        slices[i] = random_slice(w, i % BUFFERS, i == 1 ? 0 : random_size(w, MAX_SLICE, 8));
        memcpy(want + size, w->mirrors[i % BUFFERS] + slices[i].offset, slices[i].size);
    }
    expect_ok(backend->readback_start(w->device, readback, slices, count));
    write_slice(w, 0, lk_slice(w->buffers[0], 0, MAX_SLICE));
    const void *got = NULL;
    for (const int waits = (int)random_below(&w->state, 2); !got;) {
        expect_ok(backend->readback_finish(w->device, readback, waits, &got));
        assert_true(got || !waits);
    }
    assert_memory_equal(got, want, size);
}

static void transfers_keep_their_order(void **device)
{
    world *w = must_alloc(1, sizeof *w);
    lk_arena arena = {.device = w->device = *device};
    const lk_backend *backend = w->device->backend;
    w->state = 1;
    for (size_t i = 0; i < BUFFERS; i++)
        w->buffers[i] = lk_arena_memory(&arena, 1, BUFFER_BYTES, NULL);
    expect_ok(arena.status);
    lk_readback *readback;
    expect_ok(backend->readback_create(w->device, (size_t)MAX_SLICES * MAX_SLICE, &readback));

    for (size_t i = 0; i < 400; i++) /* more than one upload holds, and none overlaps */
        write_slice(w, 0, lk_slice(w->buffers[0], 8 * i, 4));
    for (size_t round = 0; round < (is_small_run() ? 8u : 200u); round++) {
        read_back(w, readback);
        for (size_t i = 0; i < 30; i++)
            (random_below(&w->state, 20) ? write_any : copy_parts)(w);
    }
    for (size_t i = 0; i < BUFFERS; i++) {
        expect_ok(lk_read(w->device, w->buffers[i], w->source, BUFFER_BYTES));
        assert_memory_equal(w->source, w->mirrors[i], BUFFER_BYTES);
    }

    const lk_memory last = lk_slice(w->buffers[0], 0, MAX_SLICE);
    expect_ok(backend->readback_start(w->device, readback, &last, 1));
    backend->readback_destroy(w->device, readback);
    lk_arena_clear(&arena);
    free(w);
}

int main(void)
{
    lk_device *device = open_tested(NULL, 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(transfers_keep_their_order, device)};
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    lk_device_close(device);
    return failed;
}
