/* What the sampling tests share: numbered random cases, checks that say how to replay them, memory
 * that ends at a guard page, and a sampler for each instruction set and thread count. */
#ifndef TESTS_SAMPLING_HARNESS_H
#define TESTS_SAMPLING_HARNESS_H

#include "support/random.h"

#include <logitkit/logitkit.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>

#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Fails the test with a message, which is best written so that it names the values. */
#define CHECK(condition, ...) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, __VA_ARGS__))
#define CHECK_OK(call) CHECK((call) == LK_OK, "%s: %s", #call, lk_last_error())
_Noreturn void fail_at(const char *file, int line, const char *format, ...) LK_PRINTF(3, 4);

/* `full` if the environment has LK_FULL=1, else `quick`. */
size_t effort(size_t quick, size_t full);

/* Runs cases 0 to count - 1, each with a generator seeded by its number. If the environment has
 * LK_CASE, it runs that case alone. A failed CHECK() ends only its case, so that one run shows a
 * few faults. */
void run_cases(const char *test, size_t count, void (*run)(uint64_t *random));
size_t current_case(void);

/* False with LK_CASE, and for engines of LK_DEVICE, which take a fifth unless LK_FULL is set. */
bool runs_every_case(void);

/* Zeroed memory for free(). Never NULL. */
void *zeroed(size_t count, size_t size);

/* Memory full of a poison byte that ends at a guard page. It lasts until the case or test ends,
 * or until free_scratch(). */
void *scratch(size_t count, size_t size);
void free_scratch(void);

typedef struct scratch_block {
    void *memory;
    size_t count, size;
    void *twin; /* a copy on a GPU, which ends with it */
    void (*free_twin)(void *twin);
} scratch_block;

scratch_block *find_scratch(const void *memory);

/* The samplers outlive the tests, so that state which one row leaves behind meets the next. The
 * first is scalar and has one thread. */
typedef struct engine {
    lk_device *device;
    lk_sampler *sampler;
    const char *name;
} engine;

extern engine engines[];
extern size_t engine_count;

/* For cmocka: every test is declared with TEST(). */
int harness_end_test(void **state);
#define TEST(function) cmocka_unit_test_teardown(function, harness_end_test)

/* The first argument, if any, is a pattern for the names of the tests to run. */
void harness_start(int argc, char **argv);

/* Make and end the engines. */
void harness_open(void);
void harness_close(void);

/* Each file's tests. They return the number of failures. */
int run_argument_tests(void);
int run_distribution_tests(void);
int run_fault_tests(void);
int run_golden_tests(void);
int run_invariance_tests(void);
int run_reference_tests(void);
int run_slot_tests(void);
int run_topk_tests(void);
int run_verify_tests(void);

#endif
